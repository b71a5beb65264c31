package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// An Allowance is what remains of an entrance limit or, in leaky mode, of the
// queue's room.
type Allowance struct {
	Limit, Remaining int64
	// Reset is how long until all of Limit is there again.
	Reset time.Duration
}

// A Receipt says that a job is in the store.
type Receipt struct {
	Ref
	State State
	// Duplicate says that the tenant already had this id, so nothing was added.
	Duplicate bool
	// Position is a new job's place in its tenant's line, from 1. It is 0 for a
	// delayed job and a duplicate.
	Position int
	// ETA estimates the time until a new job is sent, pauses aside.
	ETA       time.Duration
	Allowance Allowance
}

// An Admission is the answer for one job of many.
type Admission struct {
	Receipt
	Err error
}

// Enqueue stores job, or refuses it at once with a [RefusedError]. The trace
// context of ctx, as OpenTelemetry keeps it, travels with the job.
func (c *Client) Enqueue(ctx context.Context, job Job) (Receipt, error) {
	receipt, err := c.enqueue(ctx, &job)
	c.observe(&job, receipt, err)
	return receipt, err
}

// EnqueueWait is [Client.Enqueue] that waits for room or tokens. If ctx ends
// first, the error is both ctx's and the last refusal.
func (c *Client) EnqueueWait(ctx context.Context, job Job) (Receipt, error) {
	const longestNap = time.Second // room can also come by surprise, as from a cancel
	for {
		receipt, err := c.Enqueue(ctx, job)
		refusal, refused := errors.AsType[*RefusedError](err)
		if !refused {
			return receipt, err
		}
		if !sleep(ctx, min(refusal.RetryAfter, longestNap)) {
			return Receipt{}, fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

func (c *Client) enqueue(ctx context.Context, job *Job) (Receipt, error) {
	o := new(offer)
	if err := c.prepare(ctx, o, job, traceOf(ctx)); err != nil {
		return Receipt{}, err
	}
	err := c.with(ctx, job.Downstream, func(d *downstream) error {
		if err := d.fits(o); err != nil {
			return err
		}
		return d.shardOf(o.Tenant).offers.do(ctx, o)
	})
	if err != nil {
		return Receipt{}, err
	}
	return o.answer.Receipt, o.answer.Err
}

func (c *Client) observe(job *Job, receipt Receipt, err error) {
	if c.opts.Observer != nil {
		c.opts.Observer.Enqueued(Scope{job.Downstream, cmp.Or(job.Tenant, DefaultTenant)}, receipt, err)
	}
}

// An offer is a job on its way to the store.
type offer struct {
	Ref
	priority     Priority
	madeID       bool
	bodySize     Size
	record, body []byte
	answer       Admission
}

func (o *offer) size() int { return len(o.record) + len(o.body) }

// prepare fills in o from a copy of job.
func (c *Client) prepare(ctx context.Context, o *offer, given *Job, trace traceContext) error {
	job := *given
	job.Tenant = cmp.Or(job.Tenant, DefaultTenant)
	if job.ID == "" {
		job.ID, o.madeID = newID(), true
	}
	if err := job.validate(); err != nil {
		return err
	}
	o.Ref, o.priority, o.bodySize = Ref{job.Downstream, job.Tenant, job.ID}, job.Priority, Size(len(job.Body))
	d, err := c.downstream(ctx, job.Downstream)
	if err == nil && d.fits(o) != nil { // the bound may have been raised
		d, err = c.freshDownstream(ctx, job.Downstream)
	}
	if err != nil {
		return err
	}
	if err := d.fits(o); err != nil {
		return err
	}
	o.record, o.body = encodeJob(&job, trace)
	return nil
}

func (d *downstream) fits(o *offer) error {
	if o.bodySize > d.settings.MaxBody {
		return fmt.Errorf("%w: its body has %d bytes, and max_body is %v", ErrTooLarge, o.bodySize, d.settings.MaxBody)
	}
	return nil
}

// newID returns 80 random bits. They need to be unique in one tenant, not secret.
func newID() string {
	const digits = "0123456789abcdefghjkmnpqrstvwxyz"
	var id [16]byte
	for half := range slices.Chunk(id[:], 8) {
		bits := rand.Uint64() //nolint:gosec // see above
		for i := range half {
			half[i], bits = digits[bits&31], bits>>5
		}
	}
	return string(id[:])
}

// enqueue sets the answer of each offer.
func (s *shard) enqueue(ctx context.Context, offers []*offer) error {
	untidy, err := s.admit(ctx, offers)
	if err != nil || !untidy {
		return err
	}
	// With no worker running, expired jobs may still hold the room.
	full := slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return !errors.Is(o.answer.Err, ErrQueueFull) })
	if len(full) > 0 {
		if _, err := s.describe(ctx); err == nil {
			if _, err := s.admit(ctx, full); errors.Is(err, ErrUnavailable) {
				for _, o := range full {
					o.answer.Err = err
				}
			}
		}
	}
	return nil
}

func (s *shard) admit(ctx context.Context, offers []*offer) (untidy bool, err error) {
	args := append(make([]any, 0, 1+3*len(offers)), s.version)
	for _, o := range offers {
		args = append(args, o.key(), o.record, o.body)
	}
	_, answers, err := s.client.eval(ctx, enqueueScript, s.keys, args...)
	if err != nil {
		return false, err
	}
	untidy = answers.number() > 0
	for _, o := range offers {
		o.answer = o.read(answers.text())
	}
	return untidy, nil
}

func (o *offer) read(admission string) Admission {
	s := scanner{rest: admission}
	answer := s.word()
	receipt := Receipt{Ref: o.Ref, State: stateOf(s.number(1)), Position: int(s.number(4)), ETA: s.duration(), Allowance: s.allowance()}
	switch detail := s.word(); answer {
	case "accepted":
		return Admission{Receipt: receipt}
	case "duplicate":
		receipt.Duplicate = !o.madeID // a made id is known only because a reply was lost
		return Admission{Receipt: receipt}
	case "conflict":
		return Admission{Err: fmt.Errorf("%w: %q", ErrIDConflict, o.ID)}
	case "too_late":
		return Admission{Err: fmt.Errorf("%w: the job would wait at least %v", ErrTTLTooShort, receipt.ETA.Round(time.Millisecond))}
	default:
		return Admission{Err: refusal(answer, detail, receipt.ETA, receipt.Allowance)}
	}
}

func (s *scanner) allowance() Allowance {
	return Allowance{Limit: s.number(7), Remaining: s.number(7), Reset: s.duration()}
}

func refusal(answer, detail string, wait time.Duration, allowance Allowance) error {
	switch answer {
	case "full":
		return &RefusedError{Kind: ErrQueueFull, Detail: detail, RetryAfter: wait, Allowance: allowance}
	case "limited":
		return &RefusedError{Kind: ErrRateLimited, Detail: detail, RetryAfter: wait, Allowance: allowance}
	}
	return fmt.Errorf("%w: %s", ErrImpossible, detail)
}
