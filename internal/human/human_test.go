package human_test

import (
	"testing"
	"time"

	"github.com/shaper/shaper/internal/human"
)

func TestDurationsSurviveARoundTrip(t *testing.T) {
	for _, text := range []string{"20ms", "30s", "5m", "1m10s", "1h", "1h30m", "24h", "14d"} {
		if d, err := human.ParseDuration(text); err != nil || human.Duration(d) != text {
			t.Errorf("%s came back as %s, %v", text, human.Duration(d), err)
		}
	}
	for _, text := range []string{"", "10", "soon", "1d-1h", "9999d2562047h"} {
		if d, err := human.ParseDuration(text); err == nil {
			t.Errorf("%q reads as %s", text, d)
		}
	}
}

func TestSpanRounds(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0:                          "1ms",
		1600 * time.Millisecond:    "2s",
		time.Hour + 10*time.Second: "1h",
		time.Hour + 10*time.Minute: "1h10m",
	} {
		if got := human.Span(d); got != want {
			t.Errorf("Span(%s) = %s, want %s", d, got, want)
		}
	}
}
