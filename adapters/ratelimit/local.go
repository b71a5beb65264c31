package ratelimit

import (
	"hash/maphash"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/shaper/shaper/queue"
)

const localBuckets = 1 << 14

// A localLimiter spreads any number of keys over a fixed number of token
// buckets. Keys that collide share one, so it may refuse too much, never too
// little, and no flood of new keys can push a spent one out.
type localLimiter struct {
	rate queue.Rate
	seed maphash.Seed

	mu      sync.Mutex
	buckets [localBuckets]*rate.Limiter
}

func newLocalLimiter(limit queue.Rate) *localLimiter {
	return &localLimiter{rate: limit, seed: maphash.MakeSeed()}
}

func (l *localLimiter) check(key string, cost int, now time.Time) (queue.Allowance, error) {
	if int64(cost) > l.rate.Count {
		return queue.Allowance{}, errUnavailable // only Redis could admit it
	}
	perSecond := float64(l.rate.Count) / l.rate.Per.Seconds()

	l.mu.Lock()
	defer l.mu.Unlock()
	bucket := &l.buckets[maphash.String(l.seed, key)%localBuckets]
	if *bucket == nil {
		*bucket = rate.NewLimiter(rate.Limit(perSecond), int(l.rate.Count))
	}
	admitted := (*bucket).AllowN(now, cost)
	tokens := (*bucket).TokensAt(now)

	until := func(want float64) time.Duration {
		return time.Duration((want - tokens) / perSecond * float64(time.Second))
	}
	allowance := queue.Allowance{Limit: l.rate.Count, Remaining: int64(tokens), Reset: until(float64(l.rate.Count))}
	if !admitted {
		return allowance, &queue.RefusedError{Kind: queue.ErrRateLimited, RetryAfter: until(float64(cost)), Allowance: allowance}
	}
	return allowance, nil
}
