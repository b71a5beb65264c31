package metrics

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/shaper/shaper/queue"
)

const (
	// worstTenants is how many tenants of a downstream may have series of their own.
	worstTenants = 5
	// patience is how long a scrape waits for the store, and glance how long
	// once the store has let it down.
	patience = time.Second
	glance   = 50 * time.Millisecond

	parallelReads = 8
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
	client *queue.Client
	flight singleflight.Group
	away   atomic.Bool
}

// read returns the state of the store and whether it answered in time. The
// wait is timed here because go-redis, by default, lets a context's deadline
// pass while it reads a socket.
func (r *storeReader) read() (storeState, bool) {
	wait := patience
	if r.away.Load() {
		wait = glance
	}
	answer := r.flight.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		state, err := r.readAll(ctx)
		r.away.Store(err != nil)
		return state, err
	})
	select {
	case result := <-answer:
		return result.Val.(storeState), result.Err == nil
	case <-time.After(wait):
		if wait == patience {
			r.away.Store(true)
		}
		return storeState{}, false
	}
}

func (r *storeReader) readAll(ctx context.Context) (storeState, error) {
	revision, err := r.client.Config(ctx)
	if err != nil {
		return storeState{}, err
	}
	state := storeState{revision: revision}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for name := range revision.Config.Downstreams {
		group.Go(func() error {
			downstream, err := r.readDownstream(ctx, name)
			if errors.Is(err, queue.ErrUnknownDownstream) {
				return nil // removed since the configuration was read
			}
			mu.Lock()
			defer mu.Unlock()
			state.downstreams = append(state.downstreams, downstream)
			return err
		})
	}
	err = group.Wait()
	return state, err
}

func (r *storeReader) readDownstream(ctx context.Context, name string) (downstreamState, error) {
	stats, err := r.client.DownstreamStats(ctx, name)
	if err != nil {
		return downstreamState{}, err
	}
	worst, err := r.client.WorstTenants(ctx, name, worstTenants)
	return downstreamState{stats, worst}, err
}
