package redisconn

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// bounded makes limit hold for each command with all its retries, not for each try.
func bounded(rdb redis.UniversalClient, limit time.Duration) redis.UniversalClient {
	if limit > 0 {
		rdb.AddHook(deadline(limit))
	}
	return rdb
}

type deadline time.Duration

func (deadline) DialHook(next redis.DialHook) redis.DialHook { return next }

func (d deadline) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return within(time.Duration(d), next)
}

func (d deadline) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return within(time.Duration(d), next)
}

func within[Work any](limit time.Duration, next func(context.Context, Work) error) func(context.Context, Work) error {
	return func(ctx context.Context, work Work) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return next(ctx, work)
	}
}
