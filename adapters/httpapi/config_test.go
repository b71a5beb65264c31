package httpapi

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

func (r *rig) downstream(name string) queue.Downstream {
	revision, err := r.client.Config(r.Context())
	if err != nil {
		r.Fatal(err)
	}
	return revision.Config.Downstreams[name]
}

func TestConfigChangesLive(t *testing.T) {
	r := newRig(t, "rate: 10/s")
	shown := r.do("GET /v1/config", "").want(200).wantHeader("ETag", `"1"`).wantHeader("Content-Type", api.TypeYAML).body
	faster := strings.Replace(shown, "10/s", "20/s", 1)
	wantRate := func(want string) {
		t.Helper()
		if got := get[api.Stats](r, sms).Rate; got != want {
			t.Fatalf("rate = %s, want %s", got, want)
		}
	}

	for _, query := range []string{"?dry_run=true", "?dry_run"} {
		dry := decode[api.Applied](r.do("PUT /v1/config"+query, faster).want(200))
		if len(dry.Changes) != 1 || dry.Changes[0].New != "20/s" || dry.Changes[0].Note == "" || dry.Revision != 1 || !dry.DryRun {
			t.Errorf("dry run = %+v", dry)
		}
	}
	r.do("PUT /v1/config?dryrun=true", faster).wantProblem(400, api.CodeInvalid, "dryrun")
	r.do("PUT /v1/config", faster, `If-Match: "0"`).wantProblem(412, api.CodeRevisionChanged)
	r.do("PUT /v1/config", "downstreams:\n  sms:\n    rat: 1/s").wantProblem(400, api.CodeInvalid, ":3", "rat")
	r.do("PUT /v1/config", "").wantProblem(400, api.CodeInvalid)
	wantRate("10/s")

	r.do("PUT /v1/config?source=a.yaml", faster, `If-Match: "1"`).want(200).wantHeader("ETag", `"2"`)
	wantRate("20/s")
	if old := decode[api.Revision](r.do("GET /v1/config/revisions/1", "", "Accept: application/json").want(200)); !strings.Contains(old.YAML, "10/s") {
		t.Errorf("revision 1 = %+v", old)
	}
	r.do("POST /v1/config/revisions/9/rollback", "").wantProblem(404, api.CodeNotFound)
	r.do("POST /v1/config/revisions/1/rollback", "").want(200)
	wantRate("10/s")
	history := get[api.History](r, "/v1/config/revisions").Revisions
	if len(history) != 3 || history[0].Source != "rollback to 1" || history[1].Source != "a.yaml" {
		t.Errorf("history = %+v", history)
	}
}

func TestCredentialsStayHiddenAndSurviveAnEdit(t *testing.T) {
	r := newRig(t, "rate: 10/s")
	const config = `
downstreams:
  pay:
    url: https://user:hush1@api.example.com/v1/bot123:hush2?key=hush3&api-version=2024-01-01
    rate: 10/s
    headers: {Authorization: Bearer hush4, X-Odd: hush5, X-Ref: "Bearer ${secret:pay}", Accept: text/plain}
    callback: {url: "https://hooks.example.com/services/T0/hush6", secret: "${secret:hook}"}
    tenant_defaults: {headers: {X-Shop: hush7}}
    tenants: {acme: {url: "https://acme.example.com/?hush8"}}
`
	shown := r.do("PUT /v1/config", config).want(200).body
	before := r.downstream("pay")
	inForce := r.do("GET /v1/config", "").want(200).body
	shown += inForce + r.do("GET /v1/config/revisions/2", "", "Accept: application/json").want(200).body +
		r.do("GET /v1/downstreams/pay/tenants/acme/settings", "").want(200).body +
		r.do("PUT /v1/config", strings.Replace(config, "https://user", "ftp://user", 1)).want(400).body +
		r.do("PUT /v1/config", strings.Replace(config, "{X-Shop: hush7}", "hush7", 1)).want(400).body +
		r.do("PUT /v1/config", strings.Replace(config, "X-Odd: hush5", `X-Odd: "hush5\n"`, 1)).want(400).body
	if strings.Contains(shown, "hush") {
		t.Errorf("a credential shows in:\n%s", shown)
	}
	for _, plain := range []string{"Bearer ${secret:pay}", "${secret:hook}", "text/plain", "api.example.com/v1/", "api-version=2024-01-01"} {
		if !strings.Contains(inForce, plain) {
			t.Errorf("%q is missing from:\n%s", plain, inForce)
		}
	}

	r.do("PUT /v1/config", strings.ReplaceAll(inForce, "10/s", "20/s")).want(200)
	before.Rate = queue.PerSecond(20)
	for old, moved := range map[string]string{"X-Odd": "X-Other", "api.example.com": "other.example.com", "pay:": "copy:"} {
		r.do("PUT /v1/config", strings.Replace(inForce, old, moved, 1)).wantProblem(400, api.CodeInvalid, api.Redacted)
	}
	if diff := cmp.Diff(before, r.downstream("pay")); diff != "" {
		t.Errorf("after the edits (-want +got):\n%s", diff)
	}
}

func TestTenantSettings(t *testing.T) {
	r := newRig(t, "rate: 10/s")
	shown := decode[api.TenantSettings](r.do("PUT "+acme, `{"capacity": 7, "rate": "2/s", "margin": "50ms", "max_bytes": "1MiB", "headers": {"X-Token": "hush"}}`).want(200))
	if !shown.Live || strings.Contains(shown.YAML, "hush") {
		t.Errorf("settings = %+v", shown)
	}
	r.do("PUT "+acme, strings.Replace(shown.YAML, "capacity: 7", "capacity: 8", 1)).want(200)
	if settings, _, _ := r.client.TenantSettings(t.Context(), acmeScope); settings.Headers["X-Token"] != "hush" {
		t.Errorf("stored settings = %+v", settings)
	}
	if stats := get[api.Stats](r, acme); stats.Capacity != 8 || stats.Rate != "2/s" {
		t.Errorf("stats = %+v", stats)
	}
	r.do("PUT "+sms+"/tenants/other", shown.YAML).wantProblem(400, api.CodeInvalid, api.Redacted)
	r.do("PUT "+acme, `{"capacty": 1}`).wantProblem(400, api.CodeInvalid, "capacty")

	r.do("DELETE "+acme, "").want(204)
	if get[api.TenantSettings](r, acme+"/settings").Live || get[api.Stats](r, acme).Capacity != 10_000 {
		t.Error("the settings outlived DELETE")
	}
}
