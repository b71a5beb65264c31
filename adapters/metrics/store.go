package metrics

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/shaper/shaper/queue"
)

const (
	// worstTenants is how many tenants of a downstream may have series of their own.
	worstTenants  = 5
	parallelReads = 8

	// A scrape waits firstAnswer to hear from the store at all, but only a glance
	// while that is known to be away. A store that answers has allAnswers for the rest.
	firstAnswer = time.Second
	glance      = 50 * time.Millisecond
	allAnswers  = 5 * time.Second
)

type storeState struct {
	revision    queue.Revision
	downstreams []downstreamState
}

type downstreamState struct {
	queue.DownstreamStats
	worst []queue.Stats
}

// A storeReader bounds what scrapes ask of Redis and how long they wait for it.
type storeReader struct {
	client  *queue.Client
	flights singleflight.Group
	away    atomic.Bool
}

// read returns the state of the store and whether it answered in time.
func (r *storeReader) read() (state storeState, up bool) {
	wait := firstAnswer
	if r.away.Load() {
		wait = glance
	}
	var err error
	state.revision, err = await(&r.flights, "config", wait, func(ctx context.Context) (queue.Revision, error) {
		revision, err := r.client.Config(ctx)
		if err == nil {
			r.away.Store(false) // also when the scrape has stopped waiting, or a distant store would stay away for good
		}
		return revision, err
	})
	if err == nil {
		state.downstreams, err = await(&r.flights, "queues", allAnswers, func(ctx context.Context) ([]downstreamState, error) {
			return r.readDownstreams(ctx, state.revision.Config)
		})
	}
	if err != nil && wait != glance {
		r.away.Store(true)
		slog.Warn("metrics cannot read the store", "error", err)
	}
	return state, err == nil
}

// await shares one call of read among concurrent scrapes. It keeps time itself
// because go-redis, by default, lets a deadline pass while it reads a socket.
func await[T any](flights *singleflight.Group, key string, wait time.Duration, read func(context.Context) (T, error)) (T, error) {
	answer := flights.DoChan(key, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), allAnswers)
		defer cancel()
		return read(ctx)
	})
	select {
	case result := <-answer:
		return result.Val.(T), result.Err
	case <-time.After(wait):
		var none T
		return none, context.DeadlineExceeded
	}
}

func (r *storeReader) readDownstreams(ctx context.Context, config queue.Config) ([]downstreamState, error) {
	var (
		mu    sync.Mutex
		all   []downstreamState
		group errgroup.Group
	)
	group.SetLimit(parallelReads)
	for name := range config.Downstreams {
		group.Go(func() error {
			downstream, err := r.readDownstream(ctx, name)
			if errors.Is(err, queue.ErrUnknownDownstream) {
				return nil // removed since the configuration was read
			}
			mu.Lock()
			defer mu.Unlock()
			all = append(all, downstream)
			return err
		})
	}
	err := group.Wait()
	return all, err
}

func (r *storeReader) readDownstream(ctx context.Context, name string) (downstreamState, error) {
	stats, err := r.client.DownstreamStats(ctx, name)
	if err != nil || stats.Tenants == 0 {
		return downstreamState{DownstreamStats: stats}, err
	}
	worst, err := r.client.WorstTenants(ctx, name, worstTenants)
	return downstreamState{stats, worst}, err
}
