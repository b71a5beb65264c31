package queue

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day       = 24 * time.Hour
	maxCount  = 1_000_000_000_000
	maxPeriod = 366 * day
)

// A Rate allows Count in any window of length Per. The zero Rate is no limit.
type Rate struct {
	Count int64
	Per   time.Duration
}

// PerSecond returns the rate n/s.
func PerSecond(n int64) Rate { return Rate{Count: n, Per: time.Second} }

// PerMinute returns the rate n/m.
func PerMinute(n int64) Rate { return Rate{Count: n, Per: time.Minute} }

var (
	ratePattern = regexp.MustCompile(`^\s*(\d{1,13}(?:\.\d{1,6})?)\s*/\s*(\d{1,9}(?:\.\d{1,6})?)?\s*([a-z]+)\s*$`)
	periodNames = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour,
		"d": day, "day": day,
	}
)

// UnmarshalText reads a rate such as 100/s, 5/10s, 600/m or 1000/h. A fraction
// becomes a whole count over a longer period: 2.5/s is 5/2s.
func (r *Rate) UnmarshalText(text []byte) error {
	parts := ratePattern.FindStringSubmatch(strings.ToLower(string(text)))
	if parts == nil || periodNames[parts[3]] == 0 {
		return fmt.Errorf("%q is not a rate such as 100/s, 5/10s, 600/m or 1000/h", text)
	}
	periods := 1.0
	if parts[2] != "" {
		periods, _ = strconv.ParseFloat(parts[2], 64) // the pattern admits only numbers
	}
	count, _ := new(big.Rat).SetString(parts[1])
	per := periods * float64(periodNames[parts[3]]/time.Millisecond) * float64(count.Denom().Int64())
	whole := math.Round(per)
	if count.Sign() == 0 || count.Num().Cmp(big.NewInt(maxCount)) > 0 ||
		whole < 1 || whole > float64(maxPeriod/time.Millisecond) || math.Abs(per-whole) > 1e-3 {
		return fmt.Errorf("rate %q must be above zero and at most %d, over whole milliseconds up to a year", text, maxCount)
	}
	*r = Rate{Count: count.Num().Int64(), Per: time.Duration(whole) * time.Millisecond}
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// IsZero reports whether r is no limit.
func (r Rate) IsZero() bool { return r == Rate{} }

func (r Rate) String() string {
	if r.IsZero() {
		return ""
	}
	for _, name := range []string{"d", "h", "m", "s"} {
		switch unit := periodNames[name]; {
		case r.Per == unit:
			return fmt.Sprintf("%d/%s", r.Count, name)
		case r.Per%unit == 0:
			return fmt.Sprintf("%d/%d%s", r.Count, r.Per/unit, name)
		}
	}
	return fmt.Sprintf("%d/%dms", r.Count, r.Per.Milliseconds())
}

// A Period is a calendar unit.
type Period string

// The periods of a [Quota].
const (
	Hour  Period = "hour"
	Day   Period = "day"
	Month Period = "month"
)

// A Quota allows Count in each calendar period. The zero Quota is no limit.
type Quota struct {
	Count int64
	Per   Period
}

// UnmarshalText reads a quota such as 10000/day.
func (q *Quota) UnmarshalText(text []byte) error {
	count, period, _ := strings.Cut(strings.ToLower(string(text)), "/")
	n, err := strconv.ParseInt(strings.TrimSpace(count), 10, 64)
	parsed := Quota{Count: n, Per: Period(strings.TrimSpace(period))}
	if err != nil || !parsed.valid() {
		return fmt.Errorf("%q is not a quota such as 500/hour, 10000/day or 1000000/month", text)
	}
	*q = parsed
	return nil
}

func (q Quota) valid() bool {
	return q.Count > 0 && q.Count <= maxCount && (q.Per == Hour || q.Per == Day || q.Per == Month)
}

// MarshalText implements [encoding.TextMarshaler].
func (q Quota) MarshalText() ([]byte, error) { return []byte(q.String()), nil }

// IsZero reports whether q is no limit.
func (q Quota) IsZero() bool { return q == Quota{} }

func (q Quota) String() string {
	if q.IsZero() {
		return ""
	}
	return fmt.Sprintf("%d/%s", q.Count, q.Per)
}
