package queue

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// An offer is a job on its way to the store.
type offer struct {
	Ref
	terms
	madeID          bool
	bodySize        Size
	weight          int64 // what it counts against MaxBytes
	record, spilled []byte
	answer          Admission
}

// The terms of a job are what its admission depends on, besides tenant and size.
type terms struct {
	priority   Priority
	delay, ttl time.Duration
	cost       string
}

func (o *offer) size() int { return len(o.record) + len(o.spilled) }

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
	o.Ref, o.bodySize = Ref{job.Downstream, job.Tenant, job.ID}, Size(len(job.Body))
	o.terms = terms{priority: job.Priority, delay: job.Delay, ttl: job.TTL}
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
	o.encode(&job, trace)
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
		bits := rand.Uint64()
		for i := range half {
			half[i], bits = digits[bits&31], bits>>5
		}
	}
	return string(id[:])
}
