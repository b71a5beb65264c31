package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/shaper/shaper/queue"
)

// bytesPerKey makes requests for each of keys new tenants and returns Redis's
// growth per tenant. A request is a check or, in leaky mode, a job of 100 bytes
// that stays queued.
func bytesPerKey(ctx context.Context, rdb redis.UniversalClient, client *queue.Client, mode queue.Mode, keys, requests int) (int64, error) {
	downstream := fmt.Sprintf("d%d-%03d", slices.Index(modes, mode), requests)           // one length, as it is in each key
	limit := queue.Tenant{Mode: mode, Rate: queue.Rate{Count: 100, Per: 24 * time.Hour}} // slow, so that nothing expires
	if err := client.Declare(ctx, downstream, queue.Downstream{TenantDefaults: limit}); err != nil {
		return 0, err
	}
	request := func(tenant string) (err error) {
		if mode == queue.Leaky {
			_, err = client.Enqueue(ctx, queue.Job{Downstream: downstream, Tenant: tenant, Body: make([]byte, 100)})
		} else {
			_, err = client.Check(ctx, queue.Scope{Downstream: downstream, Tenant: tenant}, 1)
		}
		return err
	}
	if err := request("warm-up"); err != nil {
		return 0, err
	}

	before, err := usedMemory(ctx, rdb)
	if err != nil {
		return 0, err
	}
	var group errgroup.Group
	group.SetLimit(200)
	for i := range keys * requests {
		group.Go(func() error { return request(fmt.Sprintf("key-%06d", i%keys)) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	after, err := usedMemory(ctx, rdb)
	return (after - before) / int64(keys), err
}

// usedMemory sums what each key takes, which leaves out the buffers and script
// caches that would blur INFO's figure.
func usedMemory(ctx context.Context, rdb redis.UniversalClient) (int64, error) {
	return rdb.Eval(ctx, `
		local sum = 0
		for _, key in ipairs(redis.call('KEYS', '*')) do
			sum = sum + (redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) or 0)
		end
		return sum`, nil).Int64()
}
