package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/shaper/shaper/internal/mockapi"
)

// A pace is a rate with a margin wide enough for a busy machine.
type pace struct {
	count       int
	per, margin time.Duration
}

var (
	brisk = pace{20, time.Second, time.Second}
	slow  = pace{4, time.Second, time.Second}
	// tight is for faults so short that a wider margin would absorb them.
	tight = pace{50, time.Second, 600 * time.Millisecond}
)

// String returns the pace as settings.
func (p pace) String() string {
	return fmt.Sprintf("rate: %d/%gs, margin: %v", p.count, p.per.Seconds(), p.margin)
}

func (p pace) gap() time.Duration { return (p.per + p.margin) / time.Duration(p.count) }

// check fails the test if any run of calls is ahead of even spacing by more than
// the margin. That rules out a window above the rate, and shorter bursts too.
func (p pace) check(tb testing.TB, calls mockapi.Calls) {
	tb.Helper()
	if len(calls) == 0 {
		tb.Fatal("no calls to judge")
	}
	for i, first := range calls {
		allowed := p.margin + stalls.before(first.At)
		for n, last := range calls[i:] {
			if took := last.At.Sub(first.At); time.Duration(n)*p.gap()-took > allowed {
				tb.Errorf("%d calls arrived within %v, from call %d on, at %v", n+1, took, i, p)
				return
			}
		}
	}
}

// stalls are the times when this process did not get to run. Calls that reach
// the mock then are noted late and all together, which is no fault of the sender.
var stalls stallLog

type stallLog struct {
	mu    sync.Mutex
	spans []struct{ from, to time.Time }
}

func (l *stallLog) watch() {
	const beat, stalled = 50 * time.Millisecond, 250 * time.Millisecond
	for {
		from := time.Now()
		if time.Sleep(beat); time.Since(from) > stalled {
			l.mu.Lock()
			l.spans = append(l.spans, struct{ from, to time.Time }{from, time.Now()})
			l.mu.Unlock()
		}
	}
}

// before returns how late a stall may have made a call that was noted at t.
func (l *stallLog) before(t time.Time) (late time.Duration) {
	const catchingUp = time.Second
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, span := range l.spans {
		if t.Before(span.to.Add(catchingUp)) {
			late = max(late, t.Sub(span.from))
		}
	}
	return late
}
