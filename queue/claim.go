package queue

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// A claim books this far ahead, and the next comes one step later. The
	// difference is how late a claim may be without leaving a gap.
	bookAhead = 25 * time.Millisecond
	claimStep = 10 * time.Millisecond

	leastLeases, mostLeases = 32, 256

	// A claim is void if it runs this much later than expected. The slack
	// doubles while the store is merely slow.
	leastSlack, mostSlack = 20 * time.Millisecond, 5 * time.Second
	// Slots are given up if the clock turns out this much less certain than the store was told.
	doubtTolerance = 2 * time.Millisecond
	recallMemory   = time.Minute
	headStart      = 3 * time.Millisecond // of the worker that a hint names
)

// A Claimer is one worker's side of one shard: it books slots, keeps their
// leases alive and records their outcomes. Only one goroutine may call Claim.
type Claimer struct {
	client     *Client
	downstream string
	shard      int
	listener   *listener
	unlisten   func()

	worker        string
	number, heard int64 // the last claim made, and the last one answered
	clock         storeClock
	slack         time.Duration
	calendars     map[string]int64
	damaged       []Outcome

	mu      sync.Mutex
	recalls map[string]time.Time // by tenant; "" is all of them
}

// A Claim is one turn of a worker.
type Claim struct {
	// Want is the most jobs to lease.
	Want     int
	Outcomes []Outcome
	// Prepare is how long before its slot the worker likes to have a job. If it
	// is Cold, no slot comes sooner than that.
	Prepare time.Duration
	Cold    bool
	// Leaving signs the worker off. It must hold no other lease.
	Leaving bool
}

// A Batch answers a [Claim].
type Batch struct {
	// Recorded counts the leading outcomes that are now stored. The others must
	// be offered again, as must all after an error.
	Recorded int
	Leases   []Lease
	// Next is when there will be more to book, and Renew is when to claim again
	// even with nothing to want.
	Next, Renew time.Time
	// Paced says that a rate is what holds the queue back, so that outcomes free nothing.
	Paced bool
}

// Claimers returns a claimer for each shard of a downstream.
func (c *Client) Claimers(ctx context.Context, downstream string) ([]*Claimer, error) {
	d, err := c.freshDownstream(ctx, downstream)
	if err != nil {
		return nil, err
	}
	claimers := make([]*Claimer, len(d.shards))
	for i, s := range d.shards {
		cl := &Claimer{
			client: c, downstream: downstream, shard: i, listener: newListener(),
			worker: strconv.FormatInt(1+rand.Int64N(1<<50), 10), // a name, not a secret
			slack:  leastSlack, calendars: map[string]int64{}, recalls: map[string]time.Time{},
		}
		cl.listener.hear = cl.hear
		cl.unlisten = c.hub.listen(s.key(":wake"), "", cl.listener)
		claimers[i] = cl
	}
	return claimers, nil
}

// Close stops the hints.
func (cl *Claimer) Close() { cl.unlisten() }

// Woken delivers a hint that there may be work before [Batch.Next].
func (cl *Claimer) Woken() <-chan struct{} { return cl.listener.woken }

// Recalled reports whether the lease's queue was paused or throttled since it was
// booked, so that it should go back unsent. It is safe for concurrent use.
func (cl *Claimer) Recalled(l *Lease) bool {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return len(cl.recalls) > 0 && (cl.recalls[""].After(l.claimedAt) || cl.recalls[l.Tenant].After(l.claimedAt))
}

func (cl *Claimer) hear(message string) (wake bool) {
	tenant, recall := strings.CutPrefix(message, "!")
	switch {
	case recall:
		cl.mu.Lock()
		defer cl.mu.Unlock()
		cl.recalls[tenant] = time.Now()
	case message != cl.worker:
		time.AfterFunc(headStart, cl.listener.wake)
	}
	return message == cl.worker
}

func (cl *Claimer) forgetRecalls() {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	for tenant, at := range cl.recalls {
		if time.Since(at) < recallMemory {
			return // so each claim spends little on this
		}
		delete(cl.recalls, tenant)
	}
}

// Claim renews the worker's leases, records outcomes and books slots. If it
// fails, the next one returns whatever it may have leased.
func (cl *Claimer) Claim(ctx context.Context, claim Claim) (batch Batch, err error) {
	cl.forgetRecalls()
	err = cl.client.with(ctx, cl.downstream, func(d *downstream) error {
		if cl.shard >= len(d.shards) {
			return fmt.Errorf("%w: %s was removed and made anew", ErrUnknownDownstream, cl.downstream)
		}
		batch, err = cl.claim(ctx, d, claim)
		return err
	})
	return batch, err
}
