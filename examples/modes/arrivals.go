package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shaper/shaper/adapters/httpcall"
	"github.com/shaper/shaper/drain"
	"github.com/shaper/shaper/internal/mockapi"
	"github.com/shaper/shaper/queue"
)

// arrivals sends the input to two capped APIs, to one straight and to the other
// through a queue, and returns what each answered.
func arrivals(ctx context.Context, client *queue.Client) (direct, shaped *track, err error) {
	directAPI, shapedAPI := mockapi.New(mockapi.Options{Limit: perSecond}), mockapi.New(mockapi.Options{Limit: perSecond})
	server := httptest.NewServer(shapedAPI)
	defer server.Close()
	if err := client.Declare(ctx, "capped", queue.Downstream{URL: server.URL, Rate: queue.PerSecond(perSecond)}); err != nil {
		return nil, nil, err
	}
	caller := httpcall.New(httpcall.Options{})
	defer caller.Close()
	worker, err := drain.New(client, "capped", caller, nil)
	if err != nil {
		return nil, nil, err
	}

	start := time.Now()
	ctx, stop := context.WithDeadline(ctx, start.Add(length))
	defer stop()
	var group errgroup.Group
	group.Go(func() error { return worker.Run(ctx) })
	for _, at := range input() {
		time.Sleep(time.Until(start.Add(at)))
		directAPI.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
		group.Go(func() error {
			_, err := client.Enqueue(ctx, queue.Job{Downstream: "capped"})
			return err
		})
	}
	err = group.Wait()
	return answers(directAPI, start), answers(shapedAPI, start), err
}

func answers(api *mockapi.API, start time.Time) *track {
	var t track
	for _, call := range api.Calls() {
		if call.Status == http.StatusOK {
			t.sent = append(t.sent, call.At.Sub(start))
		} else {
			t.refused = append(t.refused, call.At.Sub(start))
		}
	}
	return &t
}
