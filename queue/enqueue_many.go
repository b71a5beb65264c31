package queue

import (
	"cmp"
	"context"
	"errors"
)

// EnqueueMany offers any number of jobs and answers for each, in order. Once one
// is refused, so are the later ones of its tenant and priority: none overtakes it.
func (c *Client) EnqueueMany(ctx context.Context, jobs []Job) []Admission {
	bulk := bulk{client: c, refused: map[lane]error{}, failed: map[string]error{}}
	admissions := make([]Admission, len(jobs))

	// One chunk is encoded while Redis works on the one before.
	chunks, sent := make(chan chunk), make(chan struct{})
	go func() {
		defer close(sent)
		for chunk := range chunks {
			bulk.send(ctx, chunk)
		}
	}()
	c.chunk(ctx, jobs, admissions, chunks)
	close(chunks)
	<-sent

	for i := range jobs {
		c.observe(&jobs[i], admissions[i].Receipt, admissions[i].Err)
	}
	return admissions
}

// A chunk is offers for one downstream, and where their answers go.
type chunk struct {
	offers  []offer
	answers []Admission
}

func (c *Client) chunk(ctx context.Context, jobs []Job, admissions []Admission, chunks chan<- chunk) {
	trace := traceOf(ctx)
	var lookup error // of the last job's downstream, which its neighbours need not repeat
	for start := 0; start < len(jobs); {
		offers := make([]offer, min(batchItems, len(jobs)-start))
		n, bytes := 0, 0
		for ; n < len(offers) && bytes < batchBytes && jobs[start+n].Downstream == jobs[start].Downstream; n++ {
			if i := start + n; lookup == nil || jobs[i].Downstream != jobs[i-1].Downstream {
				offers[n].answer.Err, lookup = c.prepare(ctx, &offers[n], &jobs[i], trace), nil
				if err := offers[n].answer.Err; errors.Is(err, ErrUnavailable) || errors.Is(err, ErrUnknownDownstream) {
					lookup = err
				}
			} else {
				offers[n].answer.Err = lookup
			}
			bytes += offers[n].size()
		}
		chunks <- chunk{offers[:n], admissions[start : start+n]}
		start += n
	}
}

type lane struct {
	Scope
	priority Priority
}

// A bulk remembers what earlier chunks met.
type bulk struct {
	client  *Client
	refused map[lane]error
	failed  map[string]error // by downstream
}

func (b *bulk) send(ctx context.Context, c chunk) {
	var pending []*offer
	for i := range c.offers {
		o := &c.offers[i]
		if o.answer.Err == nil && len(b.refused)+len(b.failed) > 0 {
			o.answer.Err = cmp.Or(b.failed[o.Downstream], b.refused[o.lane()])
		}
		if o.answer.Err == nil {
			pending = append(pending, o)
		}
	}
	if len(pending) > 0 {
		name := pending[0].Downstream
		err := b.client.with(ctx, name, func(d *downstream) (err error) {
			pending, err = d.enqueue(ctx, pending)
			return err
		})
		for _, o := range pending {
			o.answer.Err, b.failed[name] = err, err
		}
	}
	for i := range c.offers {
		o := &c.offers[i]
		if _, refused := errors.AsType[*RefusedError](o.answer.Err); refused {
			b.refused[o.lane()] = o.answer.Err
		}
		c.answers[i] = o.answer
	}
}

func (o *offer) lane() lane { return lane{Scope{o.Downstream, o.Tenant}, o.priority} }

// enqueue gives each shard its offers, and returns those left unanswered by an error.
func (d *downstream) enqueue(ctx context.Context, offers []*offer) (unanswered []*offer, err error) {
	byShard := map[*shard][]*offer{}
	for _, o := range offers {
		if o.answer.Err = d.fits(o); o.answer.Err == nil {
			s := d.shardOf(o.Tenant)
			byShard[s] = append(byShard[s], o)
		}
	}
	for s, offers := range byShard {
		if err == nil {
			err = s.enqueue(ctx, offers)
		}
		if err != nil {
			unanswered = append(unanswered, offers...)
		}
	}
	return unanswered, err
}
