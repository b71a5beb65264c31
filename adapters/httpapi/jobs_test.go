package httpapi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

func TestWaitGivesTheResult(t *testing.T) {
	r := newRig(t, "rate: 1000/s")
	r.do("POST "+acme+"/jobs", `{"id":"text","path":"/?reply=hi&status=201&header=X-A:b"}`).want(202)
	r.do("POST "+acme+"/jobs", `{"id":"binary","path":"/?reply=%FF"}`).want(202)

	early := get[api.Status](r, acme+"/jobs/binary?wait=10ms")
	if early.State != queue.Waiting || early.Position != 2 || !strings.Contains(early.Explanation, "No worker") {
		t.Errorf("before any worker: %+v", early)
	}

	answer, _ := r.start("GET "+acme+"/jobs/text?wait=1h", "")
	r.awaitWaits(1)
	r.drain()
	job := decode[api.Status]((<-answer).want(200))
	if job.State != queue.Done || job.Attempts != 1 || job.Result.Status != 201 || *job.Result.Body != "hi" || job.Result.Headers.Get("X-A") != "b" {
		t.Errorf("job = %+v with %+v", job, job.Result)
	}
	if result := get[api.Status](r, acme+"/jobs/binary?wait=1h").Result; result.Body != nil || string(result.BodyBase64) != "\xff" {
		t.Errorf("binary result = %+v", result)
	}

	for query, want := range map[string]string{"": "", "&results=true": "hi"} {
		if jobs := get[api.JobPage](r, acme+"/jobs?state=done"+query).Jobs; !slices.ContainsFunc(jobs, func(job api.Status) bool {
			return job.ID == "text" && string(job.Result.Bytes()) == want
		}) {
			t.Errorf("list with %q = %+v", query, jobs)
		}
	}
	r.do("GET "+acme+"/jobs/none?wait=1h", "").wantProblem(404, api.CodeNotFound)
	r.do("GET "+acme+"/jobs/text?wait=30", "").wantProblem(400, api.CodeInvalid, "wait")
	r.do("GET "+acme+"/jobs/text?wait=2h", "").wantProblem(400, api.CodeInvalid, "limit")
}

func TestCancelAndRetry(t *testing.T) {
	r := newRig(t, "rate: 1000/s")
	r.drain()
	for _, id := range []string{"a", "b", "c"} {
		r.do("POST "+acme+"/jobs", fmt.Sprintf(`{"id":%q,"path":"/?status=400&times=1"}`, id)).want(202)
		r.awaitState(id, queue.Failed)
	}
	if stats := decode[api.Stats](r.do("POST "+acme+"/pause", "").want(200)); stats.State != api.StatePaused {
		t.Errorf("after pause: %+v", stats)
	}
	if job := decode[api.Status](r.do("POST "+acme+"/jobs/a/retry", "").want(200)); job.State != queue.Waiting {
		t.Errorf("after retry: %+v", job)
	}
	if job := decode[api.Status](r.do("DELETE "+acme+"/jobs/a", "").want(200)); job.State != queue.Canceled {
		t.Errorf("after cancel: %+v", job)
	}
	r.do("POST "+acme+"/jobs/a/retry", "").wantProblem(409, api.CodeWrongState)
	r.do("DELETE "+acme+"/jobs/none", "").wantProblem(404, api.CodeNotFound)

	if got := decode[api.Count](r.do("POST "+sms+"/retry?state=failed", "").want(200)); got.Count != 2 {
		t.Errorf("retried %d", got.Count)
	}
	r.do("POST "+acme+"/resume", "").want(200)
	r.awaitState("b", queue.Done)
	r.awaitState("c", queue.Done)
	r.do("DELETE "+acme+"/jobs/b", "").wantProblem(409, api.CodeWrongState)
}

func TestRetryOfManySaysHowFarItGot(t *testing.T) {
	r := newRig(t, "rate: 1000/s, tenant_defaults: {capacity: 1}")
	r.drain()
	for _, id := range []string{"a", "b"} {
		r.do("POST "+acme+"/jobs", fmt.Sprintf(`{"id":%q,"path":"/?status=400"}`, id)).want(202)
		r.awaitState(id, queue.Failed)
	}
	r.do("POST "+sms+"/pause", "").want(200)
	refusal := r.do("POST "+acme+"/retry?state=failed", "")
	if problem := refusal.wantProblem(429, api.CodeQueueFull); problem.Count != 1 || refusal.header.Get("Retry-After") == "" {
		t.Errorf("refusal = %+v with %v", problem, refusal.header)
	}
}

func TestCancelManyPurgeAndRemove(t *testing.T) {
	r := newRig(t, "rate: 1/h")
	r.do(postBulk, `{"tenant":"acme"}`+"\n"+`{"tenant":"acme","delay":"1h"}`+"\n"+`{"tenant":"b"}`+"\n"+`{"tenant":"c"}`).want(200)

	r.do("POST "+acme+"/cancel", "").wantProblem(400, api.CodeInvalid, "state")
	r.do("POST "+acme+"/cancel?state=done", "").wantProblem(400, api.CodeInvalid, "state")
	for _, action := range []string{acme + "/cancel?state=delayed", acme + "/purge"} {
		if got := decode[api.Count](r.do("POST "+action, "").want(200)); got.Count != 1 {
			t.Errorf("%s changed %d jobs", action, got.Count)
		}
	}
	r.do("DELETE "+sms+"/tenants/b", "").wantProblem(409, api.CodeNotEmpty)
	r.do("DELETE "+sms+"/tenants/b?purge=true", "").want(204)
	if depth := get[api.Stats](r, sms).Depth; depth != 1 {
		t.Errorf("depth = %d", depth)
	}
	r.do("DELETE "+sms, "").wantProblem(409, api.CodeNotEmpty)
	r.do("DELETE "+sms+"?purge=true", "").want(204)
	r.do("GET "+sms, "").wantProblem(404, api.CodeUnknownDownstream)
}

// pages follows a list's cursor and joins the names on each page.
func pages[T any](r *rig, path string, read func(T) (names []string, next string)) (got []string) {
	for cursor := ""; ; {
		names, next := read(get[T](r, path+"&cursor="+cursor))
		got = append(got, strings.Join(names, " "))
		if cursor = next; next == "" {
			return got
		}
	}
}

func TestListsArePaged(t *testing.T) {
	r := newRig(t, "rate: 1/h")
	r.do("PUT /v1/config", "downstreams: {a: {rate: 1/s}, z: {rate: 1/s}}").want(200)
	var lines strings.Builder
	for i, tenant := range []string{"a&b", "a/é", "b", "b", "c"} {
		fmt.Fprintf(&lines, `{"tenant":%q,"id":"%d"}`+"\n", tenant, i)
	}
	r.do(postBulk, lines.String()).want(200)
	r.do("POST "+sms+"/tenants/c/pause", "").want(200)

	downstreams := func(page api.DownstreamPage) (names []string, next string) {
		for _, stats := range page.Downstreams {
			names = append(names, stats.Downstream)
		}
		return names, page.NextCursor
	}
	tenants := func(page api.TenantPage) (names []string, next string) {
		for _, stats := range page.Tenants {
			names = append(names, stats.Tenant)
		}
		return names, page.NextCursor
	}
	jobs := func(page api.JobPage) (names []string, next string) {
		for _, job := range page.Jobs {
			names = append(names, job.ID)
		}
		return names, page.NextCursor
	}
	for want, got := range map[string][]string{
		"a sms|z":     pages(r, "/v1/downstreams?limit=2", downstreams),
		"a&b a/é|b c": pages(r, sms+"/tenants?limit=2", tenants),
		"a&b|a/é":     pages(r, sms+"/tenants?limit=1&prefix=a", tenants),
		"c b":         pages(r, sms+"/tenants?limit=2&order=worst", tenants),
		"0 1 2|3 4":   pages(r, sms+"/jobs?limit=3&state=waiting", jobs),
		"2|3":         pages(r, sms+"/tenants/b/jobs?limit=1", jobs),
		"":            pages(r, sms+"/jobs?state=failed", jobs),
	} {
		if strings.Join(got, "|") != want {
			t.Errorf("pages = %q, want %q", got, want)
		}
	}
	if stats := get[api.DownstreamStats](r, sms); stats.Tenants != 4 || stats.Totals.Accepted != 5 || stats.Troubled != 1 {
		t.Errorf("downstream = %+v", stats)
	}
	for query, word := range map[string]string{"limit=0": "limit", "limit=1001": "limit", "cursor=!": "cursor", "cursor=AAAA": "", "state=lost": "state", "status=done": "status"} {
		r.do("GET "+sms+"/jobs?"+query, "").wantProblem(400, api.CodeInvalid, word)
	}
}
