package rules

import (
	"iter"
	"net/http"
	"strings"
	"time"
)

// RetryAfter reads the Retry-After field: whole or decimal seconds, or a date,
// which counts from the answer's own Date. ok is false if it is absent or unreadable.
func RetryAfter(header http.Header) (wait time.Duration, ok bool) {
	value := header.Get("Retry-After")
	if value == "" {
		return 0, false
	}
	if n, ok := number(value); ok {
		return toDuration(n), true
	}
	if _, err := http.ParseTime(value); err != nil {
		return 0, false
	}
	return toDuration(until(value, header)), true
}

// Exhausted returns how long until every quota that the standard RateLimit
// fields report as used up is back, or 0 if they report none. It reads the forms
// of all the drafts:
//
//	RateLimit: "burst";a=0;w=30
//	RateLimit: "burst";r=0;t=30
//	RateLimit: limit=100, remaining=0, reset=30
//	RateLimit-Remaining: 0, with RateLimit-Reset: 30
func Exhausted(header http.Header) time.Duration {
	wait := quota{header.Get("Ratelimit-Remaining"), header.Get("Ratelimit-Reset")}.wait(header)
	var dictionary quota
	for _, field := range header["Ratelimit"] {
		for member := range split(field, ',') {
			var policy quota
			for parameter := range split(member, ';') {
				switch key, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); key {
				case "a", "r":
					policy.remaining = value
				case "w", "t":
					policy.reset = value
				case "remaining":
					dictionary.remaining = value
				case "reset":
					dictionary.reset = value
				}
			}
			wait = max(wait, policy.wait(header))
		}
	}
	return toDuration(max(wait, dictionary.wait(header)))
}

// A quota is the state of one policy, as the answer spells it.
type quota struct{ remaining, reset string }

// epochFloor is over thirty years as a wait, so a reset past it is an instant.
// Some servers send one under the standard name.
const epochFloor = 1e9

func (q quota) wait(header http.Header) float64 {
	if remaining, ok := number(q.remaining); !ok || remaining > 0 {
		return 0
	}
	reset, _ := number(q.reset)
	if reset > epochFloor {
		return until(reset, header)
	}
	return reset
}

// split yields the parts of text between separators that are outside quoted strings.
func split(text string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, quoted := 0, false
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case quoted && c == '\\':
				i++
			case c == '"':
				quoted = !quoted
			case c == separator && !quoted:
				if !yield(text[start:i]) {
					return
				}
				start = i + 1
			}
		}
		yield(text[start:])
	}
}
