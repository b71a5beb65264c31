package httpapi

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

func TestEnqueueFillsTheQueueAndThenRefuses(t *testing.T) {
	r := newRig(t, "rate: 1/m, tenant_defaults: {capacity: 2}")

	first := r.do("POST "+acme+"/jobs", `{"id":"a","body":"x"}`, "Content-Type: application/x-www-form-urlencoded").want(202)
	first.wantHeader("RateLimit-Limit", "2").wantHeader("RateLimit-Remaining", "1")
	if got := decode[api.Receipt](first); got.ID != "a" || got.State != queue.Waiting || got.Position != 1 {
		t.Errorf("receipt = %+v", got)
	}
	r.do("POST "+acme+"/jobs", `{"id":"a","body":"x"}`).want(200).wantHeader("RateLimit-Remaining", "1")
	r.do("POST "+acme+"/jobs", `{"id":"a","body":"y"}`).wantProblem(409, api.CodeIDConflict)
	if got := decode[api.Receipt](r.do("POST "+acme+"/jobs", "").want(202)); got.ID == "" || got.Position != 2 || got.ETAMs < 50_000 {
		t.Errorf("receipt of the empty job = %+v", got)
	}

	full := r.do("POST "+acme+"/jobs", "{}").wantHeader("RateLimit-Limit", "2").wantHeader("RateLimit-Remaining", "0")
	problem := full.wantProblem(429, api.CodeQueueFull)
	if problem.RetryAfterMs < 1 || full.header.Get("RateLimit-Reset") == "" {
		t.Errorf("refusal = %+v with %v", problem, full.header)
	}
	full.wantHeader("Retry-After", strconv.FormatInt((problem.RetryAfterMs+999)/1000, 10))
}

func TestBodiesArriveByteForByte(t *testing.T) {
	r := newRig(t, "rate: 1000/s")
	r.drain()
	const odd = `{ "z":1.50,  "a":"<é>\u00e9\ud800", "n":12345678901234567890,"z":[ ] }`
	for i, tc := range []struct{ job, body, contentType string }{
		{`"json": ` + odd, odd, "application/json"},
		{`"json":null,"headers":{"X-A":"b"}`, "null", "application/json"},
		{`"json":[],"headers":{"content-type":"application/vnd.api+json"}`, "[]", "application/vnd.api+json"},
		{`"body":"a=1\n${secret:x}"`, "a=1\n${secret:x}", ""},
		{`"body_base64":"/wAB"`, "\xff\x00\x01", ""},
	} {
		r.do("POST "+acme+"/jobs", fmt.Sprintf(`{"id":"%d",%s}`, i, tc.job)).want(202)
		r.awaitState(strconv.Itoa(i), queue.Done)
		if call := r.mock.Calls()[i]; string(call.Body) != tc.body || call.Header.Get("Content-Type") != tc.contentType {
			t.Errorf("%s arrived as %q, of type %q", tc.job, call.Body, call.Header.Get("Content-Type"))
		}
	}
}

func TestTraceContextReachesTheDownstream(t *testing.T) {
	r := newRig(t, "rate: 1000/s")
	r.drain()
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	r.do("POST "+acme+"/jobs", `{"id":"a"}`, "Traceparent: 00-"+trace+"-00f067aa0ba902b7-01").want(202)
	r.awaitState("a", queue.Done)
	if got := r.mock.Calls()[0].Header.Get("Traceparent"); !strings.Contains(got, trace) {
		t.Errorf("traceparent = %q", got)
	}
}

func TestBadJobsNameTheirCauseAndStoreNothing(t *testing.T) {
	r := newRig(t, "rate: 1/h, max_body: 1KiB, limits: [{rate: 100/s, unit: tokens}]")
	for _, tc := range []struct {
		job    string
		status int
		code   api.Code
		word   string
	}{
		{`{"id":`, 400, api.CodeInvalid, "ends too soon"},
		{`a=1&b=2`, 400, api.CodeInvalid, "JSON object"},
		{`{"url":"x"}`, 400, api.CodeInvalid, `"url": unknown field`},
		{`{"json":1,"body":""}`, 400, api.CodeInvalid, "only one"},
		{`{"tenant":"other"}`, 400, api.CodeInvalid, "tenant"},
		{`{"path":"/../admin"}`, 400, api.CodeInvalid, "path"},
		{`{"path":"http://127.0.0.1/"}`, 400, api.CodeInvalid, "path"},
		{`{"headers":{"X":"a\r\nb"}}`, 400, api.CodeInvalid, "header"},
		{`{"id":"` + strings.Repeat("x", 257) + `"}`, 400, api.CodeInvalid, "id"},
		{`{"json":` + strings.Repeat("[", 20_000) + `}`, 400, api.CodeInvalid, "depth"},
		{`{"cost":{"tokens":-1}}`, 400, api.CodeInvalid, "cost"},
		{`{"cost":{"tokens":101}}`, 422, api.CodeImpossible, "tokens"},
		{`{"body":"` + strings.Repeat("x", 1025) + `"}`, 413, api.CodeTooLarge, ""},
	} {
		r.do("POST "+acme+"/jobs", tc.job).wantProblem(tc.status, tc.code, tc.word)
	}
	r.do("POST /v1/downstreams/nope/tenants/acme/jobs", "").wantProblem(404, api.CodeUnknownDownstream, "nope")
	r.do("POST "+sms+"/tenants/a%00b/jobs", "").wantProblem(400, api.CodeInvalid, "tenant")
	r.do("POST "+sms+"/tenants/%FF/jobs", "").wantProblem(400, api.CodeInvalid, "tenant")
	r.do("DELETE "+api.ScopePath(queue.Scope{Downstream: "sms", Tenant: ".."}), "").wantProblem(400, api.CodeInvalid, "tenant")
	r.do("POST "+acme+"/jobs?priority=high", "").wantProblem(400, api.CodeInvalid, "priority")
	if depth := get[api.Stats](r, sms).Depth; depth != 0 {
		t.Errorf("depth = %d", depth)
	}

	r.do("POST "+acme+"/jobs", "").want(202)
	r.do("POST "+acme+"/jobs", `{"ttl":"1s"}`).wantProblem(422, api.CodeTTLTooShort)
}

func TestAnyNameSurvivesThePath(t *testing.T) {
	r := newRig(t, "rate: 1/h")
	for _, name := range []string{"a/b", "/", "//", "...", "jobs", "a b+c", "100%", "%2F", "?#", "<script>", "=1+1", "\x1b[31m\n", "{日本}"} {
		ref := queue.Ref{Downstream: "sms", Tenant: name, ID: name}
		tenant := api.ScopePath(queue.Scope{Downstream: "sms", Tenant: name})
		r.do("POST "+tenant+"/jobs", `{"id":`+strings.ReplaceAll(strconv.Quote(name), `\x`, `\u00`)+`}`).want(202)
		if got := get[api.Status](r, api.JobPath(ref)).Ref(); got != ref {
			t.Errorf("job is %+v, want %+v", got, ref)
		}
		if got := get[api.Stats](r, tenant); got.Tenant != name || got.Depth != 1 {
			t.Errorf("tenant %q is %+v", name, got)
		}
	}
}

func TestCheck(t *testing.T) {
	r := newRig(t, "tenant_defaults: {mode: token, rate: 1/h, burst: 6}, tenants: {queued: {mode: leaky}}")
	check := "POST " + acme + "/check"

	r.do(check, "").want(200).wantHeader("RateLimit-Limit", "6").wantHeader("RateLimit-Remaining", "5")
	r.do(check+"?cost=2", "").want(200).wantHeader("RateLimit-Remaining", "3")
	if got := decode[api.Allowance](r.do(check, `{"cost":2}`).want(200)); got.Limit != 6 || got.Remaining != 1 || got.ResetMs == 0 {
		t.Errorf("allowance = %+v", got)
	}
	refusal := r.do(check, `{"cost":2}`).wantHeader("RateLimit-Remaining", "1")
	if problem := refusal.wantProblem(429, api.CodeRateLimited); problem.RetryAfterMs < 3_000_000 || refusal.header.Get("Retry-After") == "" {
		t.Errorf("refusal = %+v", problem)
	}
	r.do("POST "+acme+"/jobs", "").want(202)
	r.do("POST "+acme+"/jobs", "").wantProblem(429, api.CodeRateLimited)

	r.do(check+"?cost=7", "").wantProblem(422, api.CodeImpossible)
	r.do("POST "+sms+"/tenants/queued/check", "").wantProblem(422, api.CodeImpossible)
	for _, bad := range [][2]string{{"?cost=x", ""}, {"?cost=-1", ""}, {"", `{"cost":1.5}`}, {"?cost=1", `{"cost":1}`}} {
		r.do(check+bad[0], bad[1]).wantProblem(400, api.CodeInvalid, "cost")
	}
}
