package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shaper/shaper/drain"
	"github.com/shaper/shaper/queue"
)

const (
	perSecond = 10
	// length is the time that the input and the slowest mode's output fit in.
	length = 6 * time.Second
)

// input returns when each job is offered: a burst either side of a whole
// second, a lull, and one more.
func input() (times []time.Duration) {
	for _, burst := range []time.Duration{600 * time.Millisecond, 1050 * time.Millisecond, 3600 * time.Millisecond} {
		for n := range 15 {
			times = append(times, burst+time.Duration(n)*24*time.Millisecond)
		}
	}
	return times
}

// A track is when one mode sent and refused jobs.
type track struct{ sent, refused []time.Duration }

// play offers the input to a tenant in each mode, named for it, while a worker drains them.
func play(ctx context.Context, client *queue.Client) (map[string]*track, error) {
	tracks, tenants := map[string]*track{}, map[string]queue.Tenant{}
	for _, mode := range modes {
		tracks[string(mode)] = &track{}
		tenants[string(mode)] = queue.Tenant{Mode: mode, Rate: queue.PerSecond(perSecond)}
	}
	if err := client.Declare(ctx, "picture", queue.Downstream{Tenants: tenants}); err != nil {
		return nil, err
	}

	start := time.Now().Truncate(time.Second).Add(time.Second) // fixed windows follow the clock
	var mu sync.Mutex
	record := func(_ context.Context, job *queue.Lease) (queue.Result, error) {
		mu.Lock()
		defer mu.Unlock()
		tracks[job.Tenant].sent = append(tracks[job.Tenant].sent, time.Since(start))
		return queue.Result{}, nil
	}
	worker, err := drain.New(client, "picture", drain.HandlerFunc(record), nil)
	if err != nil {
		return nil, err
	}

	ctx, stop := context.WithDeadline(ctx, start.Add(length))
	defer stop()
	var group errgroup.Group
	group.Go(func() error { return worker.Run(ctx) })
	for tenant, track := range tracks {
		group.Go(func() error {
			for _, at := range input() {
				time.Sleep(time.Until(start.Add(at)))
				_, err := client.Enqueue(context.WithoutCancel(ctx), queue.Job{Downstream: "picture", Tenant: tenant})
				if errors.Is(err, queue.ErrRateLimited) {
					track.refused = append(track.refused, at)
				} else if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return tracks, group.Wait()
}

// peak returns the most of times, which are in order, in any one second.
func peak(times []time.Duration) (most int) {
	first := 0
	for last, at := range times {
		for at-times[first] >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
