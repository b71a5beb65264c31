package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shaper/shaper/queue"
)

const (
	claimTimeout             = 3 * time.Second
	firstRetry, slowestRetry = 10 * time.Millisecond, 500 * time.Millisecond

	// An outcome waits this long for company, or for a claim that is soon due anyway.
	linger, soon = time.Millisecond, 15 * time.Millisecond

	// A stopping worker keeps trying to record its outcomes for about a lease,
	// and an aborted one for much less.
	stopPatience, abortPatience = 10 * time.Second, time.Second
)

// A lane drains one shard: one goroutine claims, and one more runs each job.
type lane struct {
	*Worker
	claimer *queue.Claimer
	limit   int
	timer   *time.Timer
	// ended is signalled by the first outcome since the last claim, and urgent
	// once they should not wait for company.
	ended, urgent chan struct{}

	mu       sync.Mutex
	active   int
	outcomes []queue.Outcome
	warmup   warmup
}

func newLane(w *Worker, claimer *queue.Claimer, limit int) *lane {
	return &lane{
		Worker: w, claimer: claimer, limit: limit, timer: time.NewTimer(0),
		ended: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
	}
}

// run claims until ctx ends and the last call is recorded. Calls run under calls.
func (l *lane) run(ctx, calls context.Context) error {
	defer l.timer.Stop()
	var (
		unrecorded []queue.Outcome
		retry      time.Duration // not zero while the store is failing
		giveUp     deadline
	)
	for {
		claim, active := l.nextClaim(unrecorded, ctx.Err() != nil)
		batch, err := l.claim(calls, claim)
		unrecorded = claim.Outcomes[batch.Recorded:]
		switch {
		case err != nil && !errors.Is(err, queue.ErrUnavailable):
			return err
		case claim.Leaving && len(unrecorded) == 0:
			return nil
		case calls.Err() != nil && giveUp.passed(abortPatience):
			return nil
		case claim.Leaving && err != nil && giveUp.passed(stopPatience):
			return fmt.Errorf("%d outcomes are unrecorded: %w", len(unrecorded), err)
		case err != nil:
			if retry == 0 {
				l.opts.Logger.Warn("not sending until Redis is back", "error", err)
			}
			retry = min(max(firstRetry, 2*retry), slowestRetry)
			time.Sleep(retry)
			continue
		case retry != 0:
			l.opts.Logger.Info("Redis is back")
			retry = 0
		}

		l.start(ctx, calls, batch.Leases, claim.Prepare)
		if len(unrecorded) == 0 {
			l.rest(ctx, calls, batch, claim.Want > 0 && active+len(batch.Leases) < l.limit)
		}
	}
}

// nextClaim takes the outcomes so far, and also returns how many jobs are active.
func (l *lane) nextClaim(unrecorded []queue.Outcome, stopping bool) (queue.Claim, int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	claim := queue.Claim{Outcomes: l.outcomes, Leaving: stopping && l.active == 0}
	if len(unrecorded) > 0 {
		claim.Outcomes = slices.Concat(unrecorded, l.outcomes)
	}
	if !stopping {
		claim.Want = l.limit - l.active
	}
	claim.Prepare, claim.Cold = l.warmup.next()
	l.outcomes = make([]queue.Outcome, 0, len(l.outcomes))
	drain(l.ended)
	drain(l.urgent)
	return claim, l.active
}

func (l *lane) claim(calls context.Context, claim queue.Claim) (queue.Batch, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(calls), claimTimeout)
	defer cancel()
	return l.claimer.Claim(ctx, claim)
}

func (l *lane) finish(outcome queue.Outcome) {
	if l.opts.Observer != nil {
		l.opts.Observer.Handled(outcome)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active--
	if l.outcomes = append(l.outcomes, outcome); len(l.outcomes) == 1 {
		signal(l.ended)
	}
	if l.active == 0 || outcome.Wait > 0 || outcome.Verdict == queue.VerdictThrottle || outcome.Verdict == queue.VerdictPause {
		signal(l.urgent)
	}
}

// rest waits until the next claim is worth making.
func (l *lane) rest(ctx, calls context.Context, batch queue.Batch, hasRoom bool) {
	until, woken := batch.Renew, (<-chan struct{})(nil)
	if hasRoom {
		woken = l.claimer.Woken()
		if batch.Next.Before(until) {
			until = batch.Next
		}
	}
	stop := ctx.Done()
	if ctx.Err() != nil {
		// Already stopping: only an abort is news, and after it time is short.
		if stop = calls.Done(); calls.Err() != nil {
			stop, until = nil, time.Now().Add(abortPatience/10)
		}
		if l.idle() {
			return
		}
	}
	ended := l.ended
	for l.timer.Reset(time.Until(until)); ; {
		select {
		case <-ended:
			if ended = nil; !batch.Paced || time.Until(until) > soon {
				l.timer.Reset(min(linger, time.Until(until)))
			}
			continue
		case <-l.urgent:
		case <-l.timer.C:
		case <-woken:
		case <-stop:
		}
		return
	}
}

func (l *lane) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active == 0
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func drain(c <-chan struct{}) {
	select {
	case <-c:
	default:
	}
}

// A deadline starts running when it is first asked.
type deadline struct{ since time.Time }

func (d *deadline) passed(patience time.Duration) bool {
	if d.since.IsZero() {
		d.since = time.Now()
	}
	return time.Since(d.since) > patience
}
