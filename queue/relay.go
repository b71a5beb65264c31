package queue

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync"
	"time"

	"github.com/shaper/shaper/internal/sleep"
)

const (
	relayWidth      = 64
	relayPoll       = time.Second
	deliveryTimeout = 10 * time.Second // within the loan that lua/events.lua gives
)

// A Sink is a place where settled jobs are announced.
type Sink string

// The sinks, each switched on by the [Downstream] field of its name.
const (
	SinkCallback Sink = "callback"
	SinkPublish  Sink = "publish"
)

// An Event announces a settled job.
type Event struct {
	// ID is the same on every delivery of this event. It has only letters and digits.
	ID  string
	Job Status
}

// Relay hands the downstream's events for sink to deliver, several at a time,
// until ctx ends; deliveries under way then finish. An event is stored with the
// job's outcome and offered again, with backoff and across crashes, until deliver
// returns nil or Keep.Results has passed. deliver has 10 seconds. Any number of
// processes may relay at once.
func (c *Client) Relay(ctx context.Context, downstream string, sink Sink, deliver func(context.Context, Event) error) {
	d, err := c.freshDownstream(ctx, downstream)
	for ; err != nil; d, err = c.freshDownstream(ctx, downstream) {
		if !sleep.For(ctx, relayPoll) {
			return
		}
	}
	var relays sync.WaitGroup
	for i, s := range d.shards {
		r := &relay{client: c, downstream: downstream, shard: i, sink: sink, deliver: deliver, listener: newListener()}
		relays.Go(func() {
			defer c.hub.listen(s.key(":events"), "", r.listener)()
			r.run(ctx)
		})
	}
	relays.Wait()
}

type relay struct {
	client     *Client
	downstream string
	shard      int
	sink       Sink
	deliver    func(context.Context, Event) error
	listener   *listener

	mu       sync.Mutex
	underway int
	results  []any // pairs of an event and whether it arrived
}

func (r *relay) run(ctx context.Context) {
	var deliveries sync.WaitGroup
	lasting := context.WithoutCancel(ctx)
	for ctx.Err() == nil {
		offset, events := r.exchange(lasting, true)
		for len(events) > 0 {
			event := events.text()
			deliveries.Go(func() { r.finish(event, r.send(lasting, event, offset)) })
		}
		select {
		case <-r.listener.woken:
		case <-time.After(relayPoll):
		case <-ctx.Done():
		}
	}
	deliveries.Wait()
	r.exchange(lasting, false)
}

// exchange records the deliveries that ended and borrows events for the free
// places. If it fails, those events merely come again.
func (r *relay) exchange(ctx context.Context, borrow bool) (offset clockOffset, events reply) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	r.mu.Lock()
	args := append([]any{string(r.sink), 0}, r.results...)
	if r.results = nil; borrow {
		args[1] = relayWidth - r.underway
	}
	r.mu.Unlock()

	var answer reply
	_ = r.client.with(ctx, r.downstream, func(d *downstream) (err error) {
		_, answer, err = d.shards[r.shard%len(d.shards)].run(ctx, eventsScript, args...)
		return err
	})
	offset = clockOffset(answer.number())
	if abandoned := answer.number(); abandoned > 0 {
		r.client.opts.Logger.Error("gave up announcing jobs", "downstream", r.downstream, "sink", r.sink, "jobs", abandoned)
	}
	events = answer.list()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.underway += len(events)
	return offset, events
}

func (r *relay) finish(event string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.underway--
	r.results = append(r.results, event, err == nil)
	r.listener.wake()
}

func (r *relay) send(ctx context.Context, stored string, offset clockOffset) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	s := scanner{rest: stored}
	then := record{state: stateOf(s.number(1)), attempts: int(s.number(2)), status: int(s.number(2)), at: s.number(7)}
	ref := refOf(r.downstream, s.rest)

	job, err := r.client.Job(ctx, ref)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if job.State != then.state { // it was replayed or let go since
		job = then.toStatus(ref, offset)
	}
	sum := sha256.Sum256(appendWord([]byte(stored), r.downstream))
	return r.deliver(ctx, Event{ID: hex.EncodeToString(sum[:16]), Job: job})
}
