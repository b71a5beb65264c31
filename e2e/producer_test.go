package e2e

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/shaper/shaper/internal/api"
)

// A producer enqueues a stream of jobs for several tenants through daemons that
// take turns. As a real one would, it repeats a job that got 503.
type producer struct {
	tb      testing.TB
	stop    context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex // held during a request
	daemons     []daemon
	accepted    []api.Job
	unavailable []answer
}

func produce(tb testing.TB, every time.Duration, script string, through ...daemon) *producer {
	ctx, stop := context.WithCancel(tb.Context())
	p := &producer{tb: tb, stop: stop, daemons: through}
	tb.Cleanup(p.running.Wait)
	p.running.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			j := job("stream"+strconv.Itoa(n%7), strconv.Itoa(n), script)
			for turn := n; !p.offer(j, turn) && tb.Context().Err() == nil; turn++ {
				time.Sleep(every)
			}
			time.Sleep(every)
		}
	})
	return p
}

// offer reports whether the answer was final.
func (p *producer) offer(j api.Job, turn int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch a := p.daemons[turn%len(p.daemons)].offer(j); {
	case a.status == http.StatusServiceUnavailable:
		p.unavailable = append(p.unavailable, a)
		return false
	case a.status/100 == 2:
		p.accepted = append(p.accepted, j)
	case p.tb.Context().Err() == nil:
		p.tb.Errorf("job %s: %v", j.ID, a)
	}
	return true
}

// route sends all later requests through these daemons.
func (p *producer) route(through ...daemon) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.daemons = through
}

// finish ends the stream and returns its jobs.
func (p *producer) finish() []api.Job {
	p.stop()
	p.running.Wait()
	return p.accepted
}
