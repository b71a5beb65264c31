package queue_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shaper/shaper/internal/eventually"
	"github.com/shaper/shaper/queue"
)

const someURL = "http://127.0.0.1:1"

func TestRetriesBackOffThenFailAndReplay(t *testing.T) {
	r := setup(t, queue.Downstream{Attempts: 3, Backoff: time.Minute, TenantDefaults: queue.Tenant{Capacity: 1}})
	job := r.add(queue.Job{Body: []byte("kept")}).Ref
	keys := map[string]bool{}
	for attempt, backoff := 1, time.Minute; attempt <= 3; attempt, backoff = attempt+1, 2*backoff {
		lease := r.next()
		keys[lease.IdempotencyKey()] = true
		equal(r, "attempt", lease.Attempt, attempt)
		r.book(0, 0, queue.Outcome{Lease: lease, Verdict: queue.VerdictRetry, Reason: "no\x00", Result: queue.Result{Status: 500}})
		if attempt < 3 {
			between(r, "backoff", r.status(job).DueAt.Sub(lease.Slot), backoff/2, backoff+20*time.Second)
			r.pass(backoff)
		}
	}
	equal(r, "idempotency keys", len(keys), 1)
	status := r.status(job)
	equal(r, "end", fmt.Sprint(status.State, status.Attempts, status.Reason, status.Result.Status), "failed3no500")

	other := r.add(queue.Job{}).Ref
	r.is(r.Retry(t.Context(), job), queue.ErrQueueFull)
	r.is(r.Retry(t.Context(), other), queue.ErrWrongState)
	r.ok(r.Cancel(t.Context(), other))
	r.ok(r.Retry(t.Context(), job))
	lease := r.next()
	equal(r, "replay", fmt.Sprint(lease.Attempt, string(lease.Body)), "1kept")
}

func TestFailedJobsAreBoundedButNotDropped(t *testing.T) {
	r := setup(t, queue.Downstream{TenantDefaults: queue.Tenant{MaxFailed: 3}})
	r.fill(5, queue.Job{})
	r.book(0, 0, verdicts(r.book(5, 0), queue.VerdictFail)...)
	equal(r, "failed", len(r.list(queue.JobQuery{Scope: everyone, State: queue.Failed})), 5)
	if refusal := r.refused(queue.Job{}, queue.ErrQueueFull); !strings.Contains(refusal.Detail, "5 failed jobs") {
		t.Fatal(refusal)
	}
	n, err := r.RetryAll(t.Context(), everyone, queue.Failed)
	r.ok(err)
	equal(r, "retried", n, 5)
	r.add(queue.Job{})
}

func TestLostWorkersJobs(t *testing.T) {
	for name, c := range map[string]struct {
		settings queue.Downstream
		method   string
		want     queue.State
	}{
		"POST":             {queue.Downstream{URL: someURL}, "", queue.Unknown},
		"PATCH":            {queue.Downstream{URL: someURL}, "patch", queue.Unknown},
		"PUT":              {queue.Downstream{URL: someURL, Attempts: 1}, "PUT", queue.Waiting},
		"idempotent POST":  {queue.Downstream{URL: someURL, Idempotent: true}, "POST", queue.Waiting},
		"job for Go alone": {queue.Downstream{}, "", queue.Waiting},
	} {
		t.Run(name, func(t *testing.T) {
			r := setup(t, c.settings)
			job := r.add(queue.Job{Method: c.method}).Ref
			lost := r.next()
			r.loseWorker()
			r.await(job, c.want)
			if c.want == queue.Unknown {
				equal(r, "calls", len(r.book(1, 0)), 0)
				r.ok(r.Retry(t.Context(), job))
			}
			again := r.next()
			equal(r, "interrupted", again.Interrupted, true)
			r.report(lost, queue.VerdictFail) // fenced off
			equal(r, "state", r.status(job).State, queue.Running)
			r.report(again, queue.VerdictDone)
			r.report(again, queue.VerdictRetry) // a repeat changes nothing
			equal(r, "state", r.status(job).State, queue.Done)
			equal(r, "depth", r.total().Depth, 0)
		})
	}
}

func TestLateOutcomeCounts(t *testing.T) {
	for verdict, want := range map[queue.Verdict]queue.State{queue.VerdictDone: queue.Done, queue.VerdictUnsent: queue.Waiting} {
		t.Run(string(verdict), func(t *testing.T) {
			r := setup(t, queue.Downstream{URL: someURL})
			job := r.add(queue.Job{}).Ref
			late := r.next()
			r.loseWorker()
			r.await(job, queue.Unknown)
			r.report(late, verdict)
			equal(r, "state", r.status(job).State, want)
		})
	}
}

func TestThrottleHoldsItsScopeAndKeepsOrder(t *testing.T) {
	r := setup(t, queue.Downstream{Rate: queue.PerSecond(1000), MaxWait: 10 * time.Minute, Tenants: map[string]queue.Tenant{
		"own": {Headers: queue.Header{"Authorization": "own"}},
	}})
	throttle := func(leases ...queue.Lease) {
		outcomes := verdicts(leases, queue.VerdictThrottle)
		outcomes[0].Wait = 1000 * time.Hour
		r.book(0, 0, outcomes...)
	}
	r.add(queue.Job{Tenant: "own", ID: "own"})
	throttle(*r.next())
	r.fill(5, queue.Job{})
	leases := r.book(3, time.Second)
	equal(r, "the others", idsOf(leases), "[0 1 2]")

	throttle(leases[2], leases[0], leases[1])
	eventually.True(t, "the recall", func() bool { return r.worker.Recalled(&leases[0]) })
	r.add(queue.Job{ID: "urgent", Priority: queue.High})
	equal(r, "calls while held", len(r.book(10, time.Minute)), 0)
	stats := r.total()
	equal(r, "cause", stats.Block.Cause, queue.CauseThrottled)
	between(r, "wait", time.Until(stats.Block.Until), 9*time.Minute, 10*time.Minute+time.Second)
	between(r, "pace", stats.Pace, 0.3, 0.9)

	r.pass(10 * time.Minute)
	leases = leasesOf(r.timeline(7), queue.DefaultTenant)
	equal(r, "order", idsOf(leases), "[urgent 0 1 2 3 4]")
	equal(r, "attempt", leases[1].Attempt, 1)
	r.pass(time.Minute)
	equal(r, "pace in the end", r.total().Pace, 1)
}

func TestEachThrottleSlowsToWhatWasAccepted(t *testing.T) {
	r := setup(t, queue.Downstream{Rate: queue.PerMinute(200), Concurrency: roomy})
	r.fill(400, queue.Job{})
	for _, accepted := range []int{120, 200} {
		r.timeline(accepted)
		refused := r.book(1, time.Hour)
		r.pass(time.Until(refused[0].Slot))
		r.book(0, 0, queue.Outcome{Lease: &refused[0], Verdict: queue.VerdictThrottle, Wait: time.Minute})
		between(r, "pace", r.total().Pace, 0.42, 0.6)
		r.pass(time.Minute)
	}
}

func TestJobThrottledForEverStepsAsideAndEnds(t *testing.T) {
	r := setup(t, queue.Downstream{Attempts: 1, Backoff: time.Millisecond, MaxWait: time.Millisecond})
	stuck := r.add(queue.Job{ID: "stuck"}).Ref
	for done := 0; r.status(stuck).State != queue.Failed; {
		r.add(queue.Job{})
		if lease := r.next(); lease.ID == "stuck" {
			r.report(lease, queue.VerdictThrottle)
		} else {
			r.report(lease, queue.VerdictDone)
			done++
			r.pass(5 * time.Minute)
		}
		between(r, "other jobs done", done, 0, 100)
	}
}

func TestOutageOpensTheCircuitAndFailsNothing(t *testing.T) {
	for _, verdict := range []queue.Verdict{queue.VerdictRetry, queue.VerdictUnreachable, queue.VerdictDenied} {
		t.Run(string(verdict), func(t *testing.T) {
			r := setup(t, queue.Downstream{Rate: queue.PerSecond(1000), Attempts: 1})
			r.fill(20, queue.Job{Tenant: "a"})
			r.fill(20, queue.Job{Tenant: "b"})
			for calls := 0; r.total().Block.Cause != queue.CauseCircuit; calls++ {
				between(r, "calls before it opens", calls, 0, 19)
				r.report(r.next(), verdict)
			}
			for range 5 {
				r.pass(10 * time.Second)
				probes := r.book(10, time.Second)
				equal(r, "probes", len(probes), 1)
				r.report(&probes[0], verdict)
			}
			equal(r, "waiting", r.total().Waiting, 40)

			r.pass(10 * time.Second)
			r.report(r.next(), queue.VerdictDone)
			between(r, "pace", r.total().Pace, 0.1, 0.99)
			r.timeline(39)
			equal(r, "done", r.total().Totals.Done, 40)
		})
	}
}

func TestOneTenantsFailuresOpenOnlyItsCircuit(t *testing.T) {
	r := setup(t, queue.Downstream{})
	r.fill(30, queue.Job{Tenant: "bad"})
	r.book(0, 0, verdicts(r.book(20, 0), queue.VerdictRetry)...)
	equal(r, "cause", r.stats("bad").Block.Cause, queue.CauseCircuit)
	r.fill(30, queue.Job{Tenant: "good"})
	equal(r, "the other's calls", len(leasesOf(r.book(100, 0), "good")), 30)
	equal(r, "troubled", r.total().Troubled, 1)
}

func TestBadJobAmongGoodOnesFails(t *testing.T) {
	r := setup(t, queue.Downstream{})
	r.fill(3, queue.Job{})
	r.report(r.next(), queue.VerdictDenied)
	r.report(r.next(), queue.VerdictDone)
	r.await(ref("", "0"), queue.Failed)
}

func TestPauseVerdictStopsButForProbes(t *testing.T) {
	r := setup(t, queue.Downstream{})
	r.fill(5, queue.Job{})
	r.book(0, 0, queue.Outcome{Lease: r.next(), Verdict: queue.VerdictPause, Reason: "out of credit"})
	block := r.stats("").Block
	equal(r, "block", fmt.Sprint(block.Cause, " ", block.Detail), "paused out of credit")
	equal(r, "calls", len(r.book(5, 20*time.Second)), 0)
	r.pass(time.Minute)
	probes := r.book(5, 0)
	equal(r, "probes", idsOf(probes), "[0]")
	r.report(&probes[0], queue.VerdictPause)
	r.ok(r.Resume(t.Context(), everyone))
	equal(r, "after resuming", idsOf(r.timeline(5)), "[0 1 2 3 4]")
}

func TestResultsAreBounded(t *testing.T) {
	r := setup(t, queue.Downstream{Keep: queue.Retention{MaxResult: 1000, MaxBytes: 3000}})
	r.fill(3, queue.Job{})
	for _, size := range []int{1000, 1000, 1001} {
		result := queue.Result{Status: 201, Header: queue.Header{"A": "b"}, Body: make([]byte, size)}
		r.book(0, 0, queue.Outcome{Lease: r.next(), Verdict: queue.VerdictDone, Result: result})
	}
	var got []queue.Result
	for _, job := range r.list(queue.JobQuery{Scope: everyone, State: queue.Done, Results: true}) {
		got = append(got, *job.Result)
	}
	header, body := queue.Header{"A": "b"}, make([]byte, 1000)
	equal(r, "difference", cmp.Diff([]queue.Result{
		{Status: 201, Evicted: true}, {Status: 201, Header: header, Body: body}, {Status: 201, Header: header, Body: body, Truncated: true},
	}, got), "")
}

func TestEverythingKeptIsLetGo(t *testing.T) {
	quota := queue.Limit{Quota: queue.Quota{Count: 1, Per: queue.Month}}
	r := setup(t, queue.Downstream{
		Concurrency: 1000, Callback: queue.Callback{URL: someURL, Secret: "x"},
		TenantDefaults: queue.Tenant{Rate: queue.PerSecond(1)}, Tenants: map[string]queue.Tenant{"0": {Limits: []queue.Limit{quota}}},
	})
	for i := range 600 {
		r.add(queue.Job{Tenant: fmt.Sprint(i), Body: make([]byte, 5*i)})
	}
	for settled := 0; settled < 600; {
		outcomes := verdicts(r.book(200, time.Second), queue.VerdictDone)
		for i := range outcomes {
			if outcomes[i].Result.Body = []byte("answer"); i%2 == 1 && outcomes[i].Lease.Tenant != "0" {
				outcomes[i].Verdict = queue.VerdictFail
			}
		}
		r.book(0, 0, outcomes...)
		settled += len(outcomes)
	}
	r.pass(time.Minute)
	eventually.True(t, "idle tenants to go", func() bool { total := r.total(); return total.Tenants == total.Failed+1 })
	equal(r, "the spent quota", r.stats("0").Quotas[0].Used, 1)

	r.pass(15 * 24 * time.Hour)
	eventually.True(t, "failed jobs to go", func() bool { return r.total().Failed == 0 })
	r.pass(time.Minute)
	eventually.True(t, "their tenants to go", func() bool { return r.total().Tenants == 1 })
	var left []string
	for _, key := range r.server.Client().Keys(t.Context(), "shaper:{api}:*").Val() {
		if name := strings.TrimPrefix(key, "shaper:{api}:"); !slices.Contains(strings.Fields("named totals workers idle names ranks"), name) {
			left = append(left, name)
		}
	}
	equal(r, "keys left", fmt.Sprint(left), "[]")
}
