package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

// race offers all the jobs at once, through the daemons in turn, and returns
// those that were accepted. The others must be refused with code.
func race(t *testing.T, daemons []daemon, list []api.Job, code api.Code) (accepted []api.Job) {
	t.Helper()
	answers := make([]answer, len(list))
	var producers sync.WaitGroup
	for i, j := range list {
		producers.Go(func() { answers[i] = daemons[i%len(daemons)].offer(j) })
	}
	producers.Wait()
	for i, a := range answers {
		if a.status == http.StatusAccepted {
			accepted = append(accepted, list[i])
		} else if a.status != http.StatusTooManyRequests || a.problem().Code != code || a.header.Get("Retry-After") == "" {
			t.Errorf("got %v, want 429 %s with Retry-After", a, code)
		}
	}
	return accepted
}

func retryAfter(t *testing.T, a answer) time.Duration {
	t.Helper()
	seconds, err := strconv.Atoi(a.header.Get("Retry-After"))
	must(t, err)
	return time.Duration(seconds) * time.Second
}

func TestRacingProducersFillAQueueExactly(t *testing.T) {
	t.Parallel()
	const capacity = 50
	s := newSite(t, setup{settings: "tenant_defaults: {rate: 1/h, capacity: 50}"})
	daemons, first := s.startMany(2), job("a", "first", "")
	d, began := daemons[0], time.Now()
	d.enqueue(first)
	d.awaitDone(1)

	equal(t, "jobs accepted", len(race(t, daemons, jobs("a", 3*capacity, ""), api.CodeQueueFull)), capacity)
	equal(t, "depth", d.tenant("a").Depth, capacity)
	// Room comes when the next job has left, an hour and the margin after the first.
	wait := retryAfter(t, d.wantRefusal(job("a", "late", ""), api.CodeQueueFull))
	if wait < time.Hour-time.Since(began) || wait > time.Hour+10*time.Second {
		t.Errorf("Retry-After is %v, with a call due every hour", wait)
	}
}

func TestRoomComesWhenRetryAfterSaid(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{settings: "tenant_defaults: {rate: 1/8s, margin: 1s, capacity: 1}"})
	d, sent := s.start(), jobs("a", 3, "")
	d.enqueue(sent[0])
	d.awaitDone(1)
	d.enqueue(sent[1])

	wait := retryAfter(t, d.wantRefusal(sent[2], api.CodeQueueFull))
	promised := time.Now().Add(wait)
	if off := s.awaitCall(sent[1]).At.Sub(promised); off.Abs() > 3*time.Second {
		t.Errorf("the job in the way left %v after the time that Retry-After gave", off)
	}
	d.awaitDone(2)
	d.enqueue(sent[2])
}

func TestTokenModePassesABurstAndRefusesTheNextJob(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{settings: "tenant_defaults: {mode: token, rate: 1/h, burst: 20}"})
	daemons := s.startMany(2)
	accepted := race(t, daemons, jobs("a", 40, ""), api.CodeRateLimited)
	equal(t, "jobs accepted", len(accepted), 20)
	daemons[0].awaitDone(20)
	s.wantEachOnce(accepted)
	daemons[1].wantRefusal(job("a", "next", ""), api.CodeRateLimited)
}

func TestFailuresDoNotPileUpUnseen(t *testing.T) {
	t.Parallel()
	s := newSite(t, setup{settings: "tenant_defaults: {max_failed: 5}"})
	// Jobs that were accepted in time still fail past the bound, and must be kept too.
	d, doomed := s.start(), jobs("a", 8, "status=400")
	d.enqueue(doomed...)
	for _, j := range doomed {
		d.awaitState(j, queue.Failed)
	}
	listed := decode[api.JobPage](t, d.do(http.MethodGet, tenantPath("a")+"/jobs?state=failed", nil))
	equal(t, "failed jobs listed", len(listed.Jobs), len(doomed))

	next := job("a", "next", "")
	if refusal := d.wantRefusal(next, api.CodeQueueFull); !strings.Contains(refusal.problem().Detail, "8 failed jobs") {
		t.Errorf("the refusal does not say why: %v", refusal)
	}
	d.enqueue(job("b", "other", ""))
	d.do(http.MethodPost, tenantPath("a")+"/cancel?state=failed", nil)
	d.enqueue(next)
	d.awaitDone(2)
}
