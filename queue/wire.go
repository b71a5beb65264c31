package queue

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// The scripts exchange packed values with Go, by Redis's struct library:
// big-endian unsigned numbers, and words that end in a zero byte. What only Go
// reads uses length-prefixed text.

func appendNumber(b []byte, n int64, size int) []byte {
	for shift := 8 * (size - 1); shift >= 0; shift -= 8 {
		b = append(b, byte(n>>shift))
	}
	return b
}

func appendFlag(b []byte, set bool) []byte {
	if set {
		return append(b, 1)
	}
	return append(b, 0)
}

// appendDuration rounds up, so that only zero becomes zero.
func appendDuration(b []byte, d time.Duration) []byte {
	return appendNumber(b, (min(max(d, 0), maxDuration) + time.Microsecond - 1).Microseconds(), 7)
}

func appendWord(b []byte, word string) []byte { return append(append(b, word...), 0) }

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// appendHeader sorts, so that equal headers are equal bytes.
func appendHeader(b []byte, h Header) []byte {
	b = binary.AppendUvarint(b, uint64(len(h)))
	if len(h) == 0 {
		return b
	}
	for _, name := range slices.Sorted(maps.Keys(h)) {
		b = appendText(appendText(b, name), h[name])
	}
	return b
}

// A scanner reads what the append functions and the scripts write. Past the end
// it returns zeros and is short.
type scanner struct {
	rest  string
	short bool
}

func (s *scanner) bytes(n int) string {
	if n < 0 || n > len(s.rest) {
		s.rest, s.short = "", true
		return ""
	}
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *scanner) number(size int) (n int64) {
	for _, b := range []byte(s.bytes(size)) {
		n = n<<8 | int64(b)
	}
	return n
}

func (s *scanner) float() float64 { return math.Float64frombits(uint64(s.number(8))) }

func (s *scanner) flag() bool { return s.number(1) != 0 }

// wait reads microseconds as a float, and rounds up.
func (s *scanner) wait() time.Duration { return milliseconds(math.Ceil(s.float()) / 1000) }

func (s *scanner) word() string {
	word := s.bytes(strings.IndexByte(s.rest, 0))
	s.bytes(1)
	return word
}

func (s *scanner) length() int {
	n, size := binary.Uvarint([]byte(s.rest[:min(len(s.rest), binary.MaxVarintLen32)]))
	if size <= 0 {
		size = -1
	}
	s.bytes(size)
	return int(n) // five bytes fit
}

func (s *scanner) text() string { return s.bytes(s.length()) }

func (s *scanner) header() Header {
	n := s.length()
	if n == 0 {
		return nil
	}
	h := make(Header, min(n, maxHeaders))
	for ; n > 0 && !s.short; n-- {
		name := s.text()
		h[name] = s.text()
	}
	return h
}

func microseconds(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
