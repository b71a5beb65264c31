package queue

import (
	"bytes"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes.
type Size int64

// UnmarshalText reads a size such as 4096, 64KiB or 1GB.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > math.MaxInt64 || bytes.ContainsRune(text, ',') { // 1,5MB would be 15MB
		return fmt.Errorf("%q is not a size such as 4096, 64KiB or 1GB", text)
	}
	*s = Size(n)
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String gives s exactly, in the largest unit that divides it.
func (s Size) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for s != 0 && s%1024 == 0 && len(units) > 1 {
		s, units = s/1024, units[1:]
	}
	return fmt.Sprintf("%d%s", int64(s), units[0])
}
