package queue

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const decideBatch = 64

type decision string

const (
	cancelJob decision = "cancel"
	retryJob  decision = "retry"
)

// Cancel ends a waiting, delayed, unknown or failed job. A canceled job stays
// so; any other gives [ErrWrongState].
func (c *Client) Cancel(ctx context.Context, ref Ref) error { return c.decideOne(ctx, cancelJob, ref) }

// Retry puts a failed or unknown job at the end of its line, with fresh attempts
// and no TTL. It spends from an entrance limit, and a failed job needs room, so
// either may get a [RefusedError].
func (c *Client) Retry(ctx context.Context, ref Ref) error { return c.decideOne(ctx, retryJob, ref) }

// CancelAll cancels the scope's jobs in one state and counts them.
func (c *Client) CancelAll(ctx context.Context, scope Scope, state State) (int, error) {
	if state != Waiting && state != Delayed && state != Unknown && state != Failed {
		return 0, invalid("state", "only waiting, delayed, unknown and failed jobs can be canceled")
	}
	return c.decideAll(ctx, cancelJob, scope, state)
}

// RetryAll retries the scope's failed or unknown jobs and counts them. If some
// were refused, it also returns a [RefusedError].
func (c *Client) RetryAll(ctx context.Context, scope Scope, state State) (int, error) {
	if state != Unknown && state != Failed {
		return 0, invalid("state", "only failed and unknown jobs can be retried")
	}
	return c.decideAll(ctx, retryJob, scope, state)
}

// Purge cancels the scope's waiting, delayed, unknown and failed jobs and counts
// them. Calls in progress go on.
func (c *Client) Purge(ctx context.Context, scope Scope) (int, error) {
	if err := scope.validate(); err != nil {
		return 0, err
	}
	// Deciding nothing still takes back the jobs of a lost worker.
	err := c.with(ctx, scope.Downstream, func(d *downstream) error {
		for _, s := range d.shardsOf(scope.Tenant) {
			if _, _, err := s.run(ctx, decideScript, string(cancelJob), ""); err != nil {
				return err
			}
		}
		return nil
	})
	total := 0
	for _, state := range []State{Delayed, Waiting, Unknown, Failed} {
		if err != nil {
			break
		}
		var n int
		n, err = c.CancelAll(ctx, scope, state)
		total += n
	}
	return total, err
}

func (c *Client) decideOne(ctx context.Context, what decision, ref Ref) error {
	ref, err := ref.normalized()
	if err != nil {
		return err
	}
	return c.decide(ctx, what, "", []Ref{ref})[0]
}

// decideAll acts on the jobs that were there when it began, so that it ends even
// while new ones come, or retried ones fail again.
func (c *Client) decideAll(ctx context.Context, what decision, scope Scope, state State) (int, error) {
	var (
		began   time.Time
		batch   []Ref
		decided int
		refusal error
	)
	flush := func() error {
		defer func() { batch = batch[:0] }()
		for _, err := range c.decide(ctx, what, state, batch) {
			switch {
			case err == nil:
				decided++
			case errors.Is(err, ErrQueueFull) || errors.Is(err, ErrRateLimited):
				refusal = err
			case !errors.Is(err, ErrWrongState) && !errors.Is(err, ErrNotFound): // else it moved on by itself
				return err
			}
		}
		return nil
	}
	for job, err := range c.listings(ctx, JobQuery{Scope: scope, State: state}) {
		if err != nil {
			return decided, err
		}
		if began.IsZero() {
			began = job.listedAt
		}
		if !job.EnqueuedAt.After(began) {
			batch = append(batch, job.Ref)
		}
		if len(batch) == decideBatch {
			if err := flush(); err != nil {
				return decided, err
			}
		}
	}
	if err := flush(); err != nil {
		return decided, err
	}
	return decided, refusal
}

// decide answers for each of refs, which share a downstream.
func (c *Client) decide(ctx context.Context, what decision, state State, refs []Ref) []error {
	answers := make([]error, 0, len(refs))
	for len(answers) < len(refs) {
		rest := refs[len(answers):]
		err := c.with(ctx, rest[0].Downstream, func(d *downstream) error {
			s, args := d.shardOf(rest[0].Tenant), []any{string(what), string(state)}
			for _, ref := range rest {
				if d.shardOf(ref.Tenant) != s {
					break
				}
				args = append(args, ref.key())
			}
			_, replies, err := s.run(ctx, decideScript, args...)
			for i := 0; len(replies) > 0; i++ {
				answers = append(answers, what.read(rest[i], replies.list()))
			}
			return err
		})
		if err != nil {
			return append(answers, err)
		}
	}
	return answers
}

func (what decision) read(ref Ref, r reply) error {
	switch answer, detail := r.text(), r.text(); answer {
	case "ok":
		return nil
	case "missing":
		return ref.notFound()
	case "state":
		return fmt.Errorf("%w: cannot %s a job that is %s", ErrWrongState, what, detail)
	default:
		return refusal(answer, detail, microseconds(r.number()), Allowance{})
	}
}
