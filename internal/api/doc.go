// Package api holds the JSON types of shaperd's HTTP API and their conversions
// from and to the types of package queue. The server, shaperctl, callbacks and
// asynq publications all use them.
//
// D stands for /v1/downstreams/{downstream}, T for D/tenants/{tenant}, and S for
// either. [ScopePath] and [JobPath] build them. Every error is a [Problem].
//
//	POST   T/jobs                    Job -> Receipt (202, or 200 for a known id)
//	POST   D/jobs                    lines of Job -> lines of Admission
//	POST   T/check                   Check (or ?cost=) -> Allowance
//	GET    T/jobs/{id}?wait=30s      Status
//	DELETE T/jobs/{id}               Status
//	POST   T/jobs/{id}/retry         Status
//	GET    S/jobs                    JobPage; ?state=, ?results=true, ?cursor=, ?limit=
//	POST   S/cancel?state=           Count
//	POST   S/retry?state=            Count
//	POST   S/purge                   Count
//	POST   S/pause, S/resume         Stats
//
//	GET    /v1/downstreams           DownstreamPage; ?cursor=, ?limit=
//	GET    D                         DownstreamStats
//	DELETE D                         204; ?purge=true
//	GET    D/tenants                 TenantPage; ?prefix=, ?order=worst, ?cursor=, ?limit=
//	GET    T                         Stats
//	GET    T/settings                TenantSettings
//	PUT    T                         settings as JSON or YAML -> TenantSettings
//	DELETE T                         204; ?purge=true
//
//	GET    /v1/config                YAML, its revision in ETag; Revision if Accept is application/json
//	PUT    /v1/config                YAML -> Applied; ?dry_run=true, ?source=, If-Match: "revision"
//	GET    /v1/config/revisions      History
//	GET    /v1/config/revisions/{n}  as GET /v1/config
//	POST   /v1/config/revisions/{n}/rollback   Applied; ?dry_run=true
//	GET    /v1/doctor                Doctor
//
//	any    /proxy/{downstream}/{path}          the downstream's own answer
//	GET    /healthz, /readyz         Health
//	GET    /metrics, /openapi.json, /
//
// A page holds 100 items unless limit, at most 1,000, says otherwise.
package api
