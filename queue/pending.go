package queue

import (
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
)

// Options configure a [Client]. The zero value is ready to use.
type Options struct {
	// Prefix starts every Redis key. Default "shaper".
	Prefix string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Observer, if set, is told of every enqueue and check.
	Observer Observer
	// SkipReplicaWait answers without waiting for a replica, so that a failover
	// may lose accepted jobs and repeat calls.
	SkipReplicaWait bool
}

// An Observer counts admissions. Its methods must be quick and safe for concurrent use.
type Observer interface {
	// Enqueued is called once for each job offered.
	Enqueued(Scope, Receipt, error)
	// Checked is called once for each [Client.Check].
	Checked(Scope, error)
}

// A Client is safe for concurrent use.
type Client struct{}

// New returns a client on rdb, which stays the caller's to close. opts may be nil.
// It fails with [ErrUnsuitable] or [ErrUnavailable].
func New(ctx context.Context, rdb redis.UniversalClient, opts *Options) (*Client, error) { panic("pending") }

// Close ends the client's subscription.
func (c *Client) Close() error { panic("pending") }

// Ping reports whether the store can take jobs now.
func (c *Client) Ping(ctx context.Context) error { panic("pending") }

// A Server describes one Redis master. What it will not tell is left zero.
type Server struct {
	Addr, Version         string
	AppendOnly            bool
	Eviction              string
	UsedMemory, MaxMemory Size
	Replicas              int
	RoundTrip             time.Duration
}

// Servers describes each Redis master.
func Servers(ctx context.Context, rdb redis.UniversalClient) ([]Server, error) { panic("pending") }

// An Allowance is what remains of an entrance limit or, in leaky mode, of the queue's room.
type Allowance struct {
	Limit, Remaining int64
	// Reset is how long until all of Limit is there again.
	Reset time.Duration
}

// A Receipt says that a job is in the store.
type Receipt struct {
	Ref
	State State
	// Duplicate says that the tenant already had this id, so nothing was added.
	Duplicate bool
	// Position is the job's place in its tenant's line, from 1; 0 if it is not waiting.
	Position int
	// ETA estimates the time until it is sent.
	ETA       time.Duration
	Allowance Allowance
}

// An Admission is the answer for one job of many.
type Admission struct {
	Receipt
	Err error
}

// Enqueue stores job or refuses it at once. The W3C trace context of ctx (OpenTelemetry's) goes with it.
func (c *Client) Enqueue(ctx context.Context, job Job) (Receipt, error) { panic("pending") }

// EnqueueWait is Enqueue that waits out a [RefusedError] until ctx ends.
func (c *Client) EnqueueWait(ctx context.Context, job Job) (Receipt, error) { panic("pending") }

// EnqueueMany offers any number of jobs, in order, and answers for each.
func (c *Client) EnqueueMany(ctx context.Context, jobs []Job) []Admission { panic("pending") }

// Check spends cost (at least 1) from the tenant's entrance limit, with no job. It fails with
// a [RefusedError], or with [ErrImpossible] if cost is above the limit or the tenant is in leaky mode.
func (c *Client) Check(ctx context.Context, scope Scope, cost int) (Allowance, error) { panic("pending") }

// Job returns one job's status.
func (c *Client) Job(ctx context.Context, ref Ref) (Status, error) { panic("pending") }

// Wait blocks until the job is settled. If ctx ends first, it returns the last status seen and ctx's error.
func (c *Client) Wait(ctx context.Context, ref Ref) (Status, error) { panic("pending") }

// Cancel ends a waiting, delayed, unknown or failed job. A canceled job stays so; others give [ErrWrongState].
func (c *Client) Cancel(ctx context.Context, ref Ref) error { panic("pending") }

// Retry puts a failed or unknown job back in line with fresh attempts. It may give a [RefusedError].
func (c *Client) Retry(ctx context.Context, ref Ref) error { panic("pending") }

// CancelAll cancels the scope's jobs in one state and counts them.
func (c *Client) CancelAll(ctx context.Context, scope Scope, state State) (int, error) { panic("pending") }

// RetryAll retries the scope's failed or unknown jobs and counts them. If room ran out, it also returns a [RefusedError].
func (c *Client) RetryAll(ctx context.Context, scope Scope, state State) (int, error) { panic("pending") }

// Purge cancels the scope's waiting, delayed, unknown and failed jobs and counts them.
func (c *Client) Purge(ctx context.Context, scope Scope) (int, error) { panic("pending") }

// Pause stops sending. Jobs are still accepted.
func (c *Client) Pause(ctx context.Context, scope Scope) error { panic("pending") }

// Resume ends a pause, and also a throttle's wait or an open circuit.
func (c *Client) Resume(ctx context.Context, scope Scope) error { panic("pending") }

// A JobQuery selects jobs.
type JobQuery struct {
	// Scope with no tenant lists every tenant that [Client.Tenants] does.
	Scope
	// State, if empty, lists all states, one after the other.
	State State
	// After is the Cursor of the last job already seen.
	After string
	// Results includes each result's header and body.
	Results bool
}

// Jobs lists jobs, reading them in pages as the loop goes on. An error ends the list.
func (c *Client) Jobs(ctx context.Context, query JobQuery) iter.Seq2[Status, error] { panic("pending") }

// A TenantQuery selects tenants.
type TenantQuery struct {
	Downstream string
	// Prefix keeps the names that start with it.
	Prefix string
	// After is the Cursor of the last tenant already seen.
	After string
}

// Tenants lists tenants by name, reading them in pages as the loop goes on.
func (c *Client) Tenants(ctx context.Context, query TenantQuery) iter.Seq2[Stats, error] { panic("pending") }

// WorstTenants returns up to n tenants, at most 200: the troubled first, then the deepest.
func (c *Client) WorstTenants(ctx context.Context, downstream string, n int) ([]Stats, error) { panic("pending") }

// TenantStats describes one tenant. One that the store does not hold is empty.
func (c *Client) TenantStats(ctx context.Context, scope Scope) (Stats, error) { panic("pending") }

// DownstreamStats describes one downstream, in time that does not grow with its tenants or jobs.
func (c *Client) DownstreamStats(ctx context.Context, downstream string) (DownstreamStats, error) { panic("pending") }

// A Revision is one numbered state of the whole configuration. Number 0 is the empty one.
type Revision struct {
	Number    int64
	AppliedAt time.Time
	Source    string
	Config    Config
}

// ApplyOptions qualify [Client.Apply].
type ApplyOptions struct {
	// Source is a note for the history, such as a file's name.
	Source string
	// IfRevision, if not zero, fails with [ErrRevisionChanged] unless it is the revision in force.
	IfRevision int64
	// Startup marks the configuration as a daemon's file. It is skipped if it
	// equals the last one so marked, so that a restart undoes no live change.
	Startup bool
	// Reload marks it as a daemon's file too, and applies it regardless.
	Reload bool
}

// Validate returns an [InvalidError] for the first fault in c.
func (c Config) Validate() error { return nil }

// Apply replaces the downstreams that config names and returns the revision then in force.
// If that changes nothing, no revision is made. opts may be nil.
func (c *Client) Apply(ctx context.Context, config Config, opts *ApplyOptions) (Revision, error) { panic("pending") }

// Declare applies one downstream.
func (c *Client) Declare(ctx context.Context, name string, downstream Downstream) error { panic("pending") }

// Config reads the revision in force. Callers must not modify it.
func (c *Client) Config(ctx context.Context) (Revision, error) { panic("pending") }

// History returns the last 50 revisions, newest first. Applying one's Config rolls back to it.
func (c *Client) History(ctx context.Context) ([]Revision, error) { panic("pending") }

// Watch yields the revision in force and then each other one, within a second, until ctx ends.
// It rides out failures of Redis. A store that lost its data yields revision 0.
func (c *Client) Watch(ctx context.Context) iter.Seq[Revision] { panic("pending") }

// RemoveDownstream removes a downstream and all it stores. It fails with [ErrNotEmpty] if that holds jobs.
func (c *Client) RemoveDownstream(ctx context.Context, name string) error { panic("pending") }

// SetTenant gives a tenant settings of its own, which stand in for any that the configuration has for it.
// shaperd sends to a tenant's URL only if the downstream [Downstream.HasURL].
func (c *Client) SetTenant(ctx context.Context, scope Scope, settings Tenant) error { panic("pending") }

// TenantSettings returns a tenant's own settings, unresolved, and whether [Client.SetTenant] gave them.
func (c *Client) TenantSettings(ctx context.Context, scope Scope) (settings Tenant, live bool, err error) { panic("pending") }

// RemoveTenant drops the settings that SetTenant gave. It fails with [ErrNotEmpty] if the tenant holds jobs.
func (c *Client) RemoveTenant(ctx context.Context, scope Scope) error { panic("pending") }

// A Sink is a place where settled jobs are announced.
type Sink string

// The sinks, each switched on by the [Downstream] field of its name.
const (
	SinkCallback Sink = "callback"
	SinkPublish  Sink = "publish"
)

// An Event announces a settled job.
type Event struct {
	// ID is the same on every delivery of this event, and has only letters and digits.
	ID  string
	Job Status
}

// Relay hands the downstream's events for sink to deliver, several at a time, until ctx ends. An event
// is offered again, with backoff and across crashes, until deliver returns nil or Keep.Results has passed.
// deliver has 10 seconds. Any number of processes may relay at once.
func (c *Client) Relay(ctx context.Context, downstream string, sink Sink, deliver func(context.Context, Event) error) { panic("pending") }

// A Lease is a job that one worker may send, in one slot.
type Lease struct {
	Job
	// Attempt counts from 1.
	Attempt int
	// Interrupted says that an earlier attempt may have taken effect.
	Interrupted bool
	EnqueuedAt  time.Time
	// Waited is the time from enqueue to this slot.
	Waited time.Duration
	// Settings is the downstream in force, with defaults. It is shared: the pointer changes only with the configuration.
	Settings *Downstream
	// URL and Headers are those in force for this tenant, with secrets unresolved.
	URL     string
	Headers Header
}

// IdempotencyKey is the same for every attempt of this job, and for no other job.
func (l *Lease) IdempotencyKey() string { panic("pending") }

// Typed sends In and receives Out, as JSON, through one downstream.
type Typed[In, Out any] struct {
	Client     *Client
	Downstream string
}

// Job returns a job with payload as its body, for the caller to refine and enqueue.
func (t Typed[In, Out]) Job(tenant string, payload In) (Job, error) { panic("pending") }

// Enqueue stores payload for tenant.
func (t Typed[In, Out]) Enqueue(ctx context.Context, tenant string, payload In) (Receipt, error) { panic("pending") }

// Wait returns the job's result. A job that settled other than done gives a [NotDoneError].
func (t Typed[In, Out]) Wait(ctx context.Context, ref Ref) (Out, error) { panic("pending") }

// A NotDoneError is a job that settled without success.
type NotDoneError struct{ Status Status }

func (e *NotDoneError) Error() string { panic("pending") }
