package rules

import (
	"errors"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longest stands in for any longer wait, so that none overflows. The store
// applies the downstream's own, lower cap.
const longest = 366 * 24 * time.Hour

// number reads a finite number that is not negative, from a number or its text.
func number(value any) (float64, bool) {
	n := math.NaN()
	switch value := value.(type) {
	case float64:
		n = value
	case int:
		n = float64(value)
	case string:
		if value = strings.TrimSpace(value); value != "" {
			if parsed, err := strconv.ParseFloat(value, 64); err == nil {
				n = parsed
			}
		}
	}
	if n >= 0 && !math.IsInf(n, 1) {
		return n, true
	}
	return 0, false
}

// seconds reads a number of seconds or a duration such as 6m0s. Anything else is 0.
func seconds(value any) float64 {
	switch value := value.(type) {
	case time.Duration:
		return max(value.Seconds(), 0)
	case string:
		if d, err := time.ParseDuration(strings.TrimSpace(value)); err == nil {
			return max(d.Seconds(), 0)
		}
	}
	n, _ := number(value)
	return n
}

// until gives the seconds from an answer to an instant written as epoch seconds,
// an RFC 3339 time or an HTTP date. One that is past or unreadable gives 0.
func until(instant any, header http.Header) float64 {
	epoch, ok := number(instant)
	if text, isText := instant.(string); !ok && isText {
		at, err := time.Parse(time.RFC3339, text)
		if err != nil {
			at, _ = http.ParseTime(text)
		}
		epoch = epochSeconds(at)
	}
	// The server's own clock cancels out any difference between it and ours.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	if epoch <= 0 {
		return 0
	}
	return max(epoch-epochSeconds(now), 0)
}

func epochSeconds(t time.Time) float64 { return float64(t.Unix()) + float64(t.Nanosecond())/1e9 }

var pairPattern = regexp.MustCompile(`(\d{1,15})\s*/\s*(\d{1,15})`)

// left gives what remains of the first used/limit pair in text: 8 for "32/40".
func left(text string) (float64, error) {
	pair := pairPattern.FindStringSubmatch(text)
	if pair == nil {
		return 0, errors.New("no used/limit pair")
	}
	used, _ := number(pair[1])
	limit, _ := number(pair[2])
	return max(limit-used, 0), nil
}

func toDuration(seconds float64) time.Duration {
	return time.Duration(math.Round(min(seconds, longest.Seconds()) * float64(time.Second)))
}
