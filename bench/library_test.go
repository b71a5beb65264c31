package bench

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/shaper/shaper/queue"
)

func (s *store) asynqEnqueue() func(int) error {
	client := asynq.NewClientFromRedisClient(s.rdb)
	return func(int) error {
		_, err := client.Enqueue(asynq.NewTask("j", payload))
		return err
	}
}

func (s *store) shaperEnqueue(tenants int) func(int) error {
	settings := roomy
	settings.Rate = queue.PerSecond(100) // so that each answer has an estimate to make
	client, ctx := s.queue(settings), context.Background()
	return func(i int) error {
		_, err := client.Enqueue(ctx, queue.Job{Downstream: api, Tenant: "t" + strconv.Itoa(i%tenants), Body: payload})
		return err
	}
}

func BenchmarkEnqueue(b *testing.B) {
	for _, c := range []struct{ callers, jobs int }{{1, 20_000}, {50, 100_000}} {
		b.Run(fmt.Sprint("callers=", c.callers), func(b *testing.B) {
			b.Run("shaper", func(b *testing.B) {
				onBothStores(b, func(s *store) { s.callers(c.jobs, c.callers, s.shaperEnqueue(1)) })
			})
			b.Run("shaper_1000_tenants", func(b *testing.B) {
				s := volatile(b)
				s.callers(c.jobs, c.callers, s.shaperEnqueue(1000))
			})
			b.Run("asynq", func(b *testing.B) {
				onBothStores(b, func(s *store) { s.callers(c.jobs, c.callers, s.asynqEnqueue()) })
			})
			b.Run("empty_script", func(b *testing.B) {
				s, empty := volatile(b), redis.NewScript("return 1")
				s.callers(c.jobs, c.callers, func(int) error { return empty.Run(context.Background(), s.rdb, []string{"k"}, payload).Err() })
			})
		})
	}
}

var sizes = []struct{ jobs, tenants, body int }{
	{50_000, 1, 100}, {500_000, 1, 100}, {50_000, 100, 100}, {50_000, 10_000, 100}, {500_000, 100_000, 100},
	{20_000, 1, 10_000}, {2_000, 1, 100_000},
}

func onAllSizes(b *testing.B, run func(*store, []queue.Job)) {
	b.Helper()
	for _, c := range sizes {
		b.Run(fmt.Sprintf("jobs=%d/tenants=%d/body=%d", c.jobs, c.tenants, c.body), func(b *testing.B) {
			run(volatile(b), jobs(c.jobs, c.tenants, queue.Job{Body: make([]byte, c.body)}))
		})
	}
	b.Run("durable", func(b *testing.B) { run(durable(b), jobs(50_000, 1, queue.Job{Body: payload})) })
}

func BenchmarkBulk(b *testing.B) {
	onAllSizes(b, func(s *store, jobs []queue.Job) {
		settings := roomy
		settings.Rate = queue.PerSecond(100)
		client := s.queue(settings)
		s.timed(len(jobs), func() { s.fill(client, jobs) })
	})
}

func (s *store) drainAll(settings queue.Downstream, jobs []queue.Job) {
	client := s.queue(settings)
	s.fill(client, jobs)
	tick, wait := countdown(len(jobs))
	s.timed(len(jobs), func() {
		s.work(client, func(*queue.Lease) { tick() })
		wait()
	})
}

// Unlike the peers, shaper keeps each job's id and state here: it always does.
func BenchmarkDrain(b *testing.B) {
	wide := roomy
	wide.Concurrency = 200 // as BullMQ is given
	onAllSizes(b, func(s *store, jobs []queue.Job) { s.drainAll(wide, jobs) })
	b.Run("default_concurrency", func(b *testing.B) { volatile(b).drainAll(roomy, jobs(50_000, 1, queue.Job{Body: payload})) })
	b.Run("asynq", func(b *testing.B) {
		const n = 20_000
		s := volatile(b)
		s.spread(n, 50, s.asynqEnqueue())
		server := asynq.NewServerFromRedisClient(s.rdb, asynq.Config{Concurrency: 50, LogLevel: asynq.FatalLevel})
		defer server.Shutdown()
		tick, wait := countdown(n)
		s.timed(n, func() {
			s.ok(server.Start(asynq.HandlerFunc(func(context.Context, *asynq.Task) error { tick(); return nil })))
			wait()
		})
	})
}

func (s *store) memoryOf(n int, add func(int) error) {
	s.spread(100, 50, func(i int) error { return add(n + i) }) // scripts and connections are no cost of each item
	before := s.info("memory", "used_memory")
	s.spread(n, 50, add)
	time.Sleep(4 * time.Second) // for Redis to finish rehashing and shrink its buffers
	s.report((s.info("memory", "used_memory")-before)/float64(n), "bytes")
}

func BenchmarkMemory(b *testing.B) {
	b.Run("shaper", func(b *testing.B) { s := volatile(b); s.memoryOf(50_000, s.shaperEnqueue(1)) })
	b.Run("asynq", func(b *testing.B) { s := volatile(b); s.memoryOf(50_000, s.asynqEnqueue()) })
}

func BenchmarkCheck(b *testing.B) {
	const keys = 1_000_000
	run := func(s *store, n int, check func(key string) error) {
		before := s.info("memory", "used_memory")
		s.timed(n, func() { s.spread(n, 50, func(i int) error { return check("key-" + strconv.Itoa(i)) }) })
		s.report((s.info("memory", "used_memory")-before)/float64(n), "bytes")
	}
	for _, mode := range []queue.Mode{queue.Token, queue.FixedWindow, queue.SlidingWindow, queue.SlidingLog} {
		b.Run(string(mode), func(b *testing.B) {
			s, n := volatile(b), keys
			if mode != queue.Token {
				n /= 5
			}
			client := s.queue(queue.Downstream{TenantDefaults: queue.Tenant{Mode: mode, Rate: queue.Rate{Count: 10, Per: 24 * time.Hour}}})
			run(s, n, func(key string) error {
				_, err := client.Check(context.Background(), queue.Scope{Downstream: api, Tenant: key}, 1)
				return err
			})
		})
	}
	b.Run("redis_rate", func(b *testing.B) {
		s := volatile(b)
		limiter := redis_rate.NewLimiter(s.rdb)
		run(s, keys, func(key string) error {
			_, err := limiter.Allow(context.Background(), key, redis_rate.Limit{Rate: 10, Burst: 10, Period: 24 * time.Hour})
			return err
		})
	})
}
