package httpapi

import (
	"context"
	"errors"
	"time"

	"github.com/shaper/shaper/internal/sleep"
	"github.com/shaper/shaper/queue"
)

const (
	// outagePause spaces the tries while the store is away.
	outagePause = 250 * time.Millisecond
	// runningPause spaces the looks at a running job whose caller has left. The
	// store wakes waiters only when a job settles, not when it returns to the line.
	runningPause = 20 * time.Millisecond
	// withdrawOutage is how long a withdrawal waits for the store to come back.
	withdrawOutage = time.Minute
)

// await returns a proxied job once it is settled. If the caller leaves or the
// server shuts down first, it withdraws the job, unless another request made it.
func (s *Server) await(ctx context.Context, receipt queue.Receipt) (queue.Status, error) {
	waiting, stop := s.untilShutdown(ctx)
	defer stop()
	for waiting.Err() == nil {
		// An error now would make the caller repeat a job that is still in line.
		job, err := s.client.Wait(waiting, receipt.Ref)
		if err == nil || waiting.Err() == nil && !storeFailed(err) {
			return job, err
		}
		sleep.For(waiting, outagePause)
	}
	if receipt.Duplicate {
		return queue.Status{}, errShuttingDown
	}
	job, err := s.withdraw(context.WithoutCancel(ctx), receipt.Ref)
	if err == nil && job.State == queue.Canceled {
		return job, errShuttingDown
	}
	return job, err
}

// withdraw cancels a job as soon as it is in line, and returns it settled. A
// call in flight may finish, and an unknown outcome stays for someone to decide.
func (s *Server) withdraw(ctx context.Context, ref queue.Ref) (queue.Status, error) {
	for reached := time.Now(); ; {
		job, err := s.job(ctx, ref)
		switch {
		case err == nil && job.State.Settled():
			return job, nil
		case err == nil && job.State != queue.Running:
			if err = s.cancel(ctx, ref); err == nil {
				job.State = queue.Canceled
				return job, nil
			}
		}
		switch {
		case err == nil, errors.Is(err, queue.ErrWrongState):
			reached = time.Now()
			time.Sleep(runningPause)
		case !storeFailed(err), time.Since(reached) > withdrawOutage, !sleep.For(s.closing, outagePause):
			return job, err
		}
	}
}

// withdrawLater withdraws a job that may be in the store, while there is room among the open waits.
func (s *Server) withdrawLater(ctx context.Context, ref queue.Ref) {
	// Half, so that an outage is still reported as one and not as busy.
	if !s.waits.take(1, s.limits.waits/2) {
		return
	}
	go func() {
		defer s.waits.give(1)
		ctx := context.WithoutCancel(ctx)
		// A store that has just woken may answer this look before it reads the enqueue.
		if _, err := s.withdraw(ctx, ref); errors.Is(err, queue.ErrNotFound) && sleep.For(s.closing, time.Second) {
			_, _ = s.withdraw(ctx, ref)
		}
	}()
}

func (s *Server) cancel(ctx context.Context, ref queue.Ref) error {
	ctx, cancel := s.storeContext(ctx)
	defer cancel()
	return s.client.Cancel(ctx, ref)
}
