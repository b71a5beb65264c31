package dashboard_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/shaper/shaper/adapters/dashboard"
	"github.com/shaper/shaper/adapters/httpapi"
	"github.com/shaper/shaper/drain"
	"github.com/shaper/shaper/internal/eventually"
	"github.com/shaper/shaper/internal/redistest"
	"github.com/shaper/shaper/queue"
)

var quiet = slog.New(slog.DiscardHandler)

// A site is the real API and page over a Redis of their own.
type site struct {
	*httptest.Server
	t      *testing.T
	store  *redistest.Server
	client *queue.Client
}

func startSite(t *testing.T, downstreams map[string]queue.Downstream, tokens ...httpapi.Token) site {
	t.Helper()
	store := redistest.Start(t)
	client := store.Queue(downstreams)
	server := httptest.NewServer(httpapi.New(client, httpapi.Options{Dashboard: dashboard.Handler(), Tokens: tokens, Logger: quiet}))
	t.Cleanup(server.Close)
	return site{server, t, store, client}
}

// enqueue offers the jobs job-0 to job-(n-1).
func (s site) enqueue(downstream, tenant string, n int) {
	s.t.Helper()
	jobs := make([]queue.Job, n)
	for i := range jobs {
		jobs[i] = queue.Job{Downstream: downstream, Tenant: tenant, ID: "job-" + strconv.Itoa(i)}
	}
	s.admit(jobs...)
}

func (s site) admit(jobs ...queue.Job) {
	s.t.Helper()
	for _, admission := range s.client.EnqueueMany(s.t.Context(), jobs) {
		must(s.t, admission.Err)
	}
}

// drain runs a worker that gives every job the same answer, until the returned function is called.
func (s site) drain(downstream string, result queue.Result, answer error) (stop func()) {
	s.t.Helper()
	handler := drain.HandlerFunc(func(context.Context, *queue.Lease) (queue.Result, error) { return result, answer })
	worker, err := drain.New(s.client, downstream, handler, &drain.Options{Logger: quiet})
	must(s.t, err)
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = worker.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

func (s site) awaitTenant(scope queue.Scope, what string, holds func(queue.Stats) bool) {
	s.t.Helper()
	eventually.True(s.t, what, func() bool {
		stats, err := s.client.TenantStats(s.t.Context(), scope)
		return err == nil && holds(stats)
	})
}
