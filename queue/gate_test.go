package queue_test

import (
	"errors"
	"testing"
	"time"

	"github.com/shaper/shaper/queue"
)

var entranceModes = []queue.Mode{queue.Token, queue.FixedWindow, queue.SlidingLog, queue.SlidingWindow}

// A period this long puts no boundary inside a test.
const era = 366 * 24 * time.Hour

func TestEntranceLetsABurstThroughThenRefuses(t *testing.T) {
	for _, mode := range entranceModes {
		t.Run(string(mode), func(t *testing.T) {
			r := setup(t, queue.Downstream{TenantDefaults: queue.Tenant{Mode: mode, Rate: queue.Rate{Count: 5, Per: era}}})
			for i := range 3 {
				equal(r, "remaining", r.add(queue.Job{Tenant: "a"}).Allowance.Remaining, int64(4-i))
			}
			_, err := r.Check(t.Context(), tenant("a"), 3)
			r.is(err, queue.ErrRateLimited)
			allowance, err := r.Check(t.Context(), tenant("a"), 2) // the refusal spent nothing
			r.ok(err)
			equal(r, "allowance", [2]int64{allowance.Limit, allowance.Remaining}, [2]int64{5, 0})
			r.refused(queue.Job{Tenant: "a"}, queue.ErrRateLimited)
			r.add(queue.Job{Tenant: "b"})
			_, err = r.Check(t.Context(), tenant("c"), 6)
			r.is(err, queue.ErrImpossible)

			equal(r, "jobs that leave at once", len(r.book(10, 0)), 4)

			// The key may go only when that frees nothing.
			keys := r.server.Client().Keys(t.Context(), "*:a").Val()
			lifetime := time.Duration(0)
			for _, key := range keys {
				lifetime = max(lifetime, r.server.Client().PTTL(t.Context(), key).Val())
			}
			between(r, "the key's life", lifetime, allowance.Reset-time.Minute, allowance.Reset+time.Second)
		})
	}
}

func TestEntranceRetryAfterIsTrue(t *testing.T) {
	for _, mode := range entranceModes {
		t.Run(string(mode), func(t *testing.T) {
			r := setup(t, queue.Downstream{TenantDefaults: queue.Tenant{Mode: mode, Rate: queue.Rate{Count: 4, Per: 400 * time.Millisecond}}})
			for refusals := 0; refusals < 3; {
				_, err := r.Check(t.Context(), tenant("a"), 2)
				if refusal, refused := errors.AsType[*queue.RefusedError](err); refused {
					refusals++
					between(r, "retry after", refusal.RetryAfter, 1, 800*time.Millisecond)
					time.Sleep(refusal.RetryAfter + time.Millisecond)
					_, err = r.Check(t.Context(), tenant("a"), 2)
				}
				r.ok(err)
			}
		})
	}
}

func TestTokensRefillEvenlyUpToTheBurst(t *testing.T) {
	r := setup(t, queue.Downstream{TenantDefaults: queue.Tenant{Mode: queue.Token, Rate: queue.PerMinute(1), Burst: 3}})
	passing := func() (n int) {
		for ; ; n++ {
			if _, err := r.Check(t.Context(), tenant("a"), 1); err != nil {
				r.is(err, queue.ErrRateLimited)
				return n
			}
		}
	}
	equal(r, "a first burst", passing(), 3)
	r.pass(2 * time.Minute)
	equal(r, "after two minutes", passing(), 2)
	r.pass(time.Hour)
	equal(r, "after an hour", passing(), 3)
}

func TestSlidingLogForgetsEachEntryInTurn(t *testing.T) {
	r := setup(t, queue.Downstream{TenantDefaults: queue.Tenant{Mode: queue.SlidingLog, Rate: queue.Rate{Count: 6, Per: time.Hour}}})
	for cost := 1; cost <= 3; cost++ {
		_, err := r.Check(t.Context(), tenant("a"), cost)
		r.ok(err)
		r.pass(10 * time.Minute)
	}
	for cost, want := range map[int]time.Duration{1: 30 * time.Minute, 3: 40 * time.Minute, 4: 50 * time.Minute} {
		_, err := r.Check(t.Context(), tenant("a"), cost)
		refusal, _ := errors.AsType[*queue.RefusedError](err)
		between(r, "retry after", refusal.RetryAfter, want-time.Minute, want)
	}
	r.pass(41 * time.Minute)
	allowance, err := r.Check(t.Context(), tenant("a"), 1)
	r.ok(err)
	equal(r, "remaining", allowance.Remaining, 2)
}

func TestCheckNeedsAnEntranceMode(t *testing.T) {
	r := setup(t, queue.Downstream{TenantDefaults: queue.Tenant{Rate: queue.PerSecond(1)}})
	_, err := r.Check(t.Context(), tenant("a"), 1)
	r.is(err, queue.ErrImpossible)
	_, err = r.Check(t.Context(), tenant("a"), -1)
	r.is(err, queue.ErrInvalid)
}

func TestReplaySpendsFromTheEntrance(t *testing.T) {
	r := setup(t, queue.Downstream{TenantDefaults: queue.Tenant{Mode: queue.Token, Rate: perHour(1), Burst: 5}})
	r.fill(5, queue.Job{})
	r.book(0, 0, verdicts(r.book(5, 0), queue.VerdictFail)...)
	r.refused(queue.Job{}, queue.ErrRateLimited)
	r.is(second(r.RetryAll(t.Context(), everyone, queue.Failed)), queue.ErrRateLimited)
	equal(r, "sent with no token", len(r.book(5, 0)), 0)
}
