// Package ratelimit is net/http middleware that admits requests by a limit
// shared through Redis, for gateways that need no queue.
//
// The limit is a downstream whose tenants have an entrance mode, such as
// [queue.Token]. Each key is a tenant, so it can be given a limit of its own.
// Limiters stack, and the RateLimit headers then describe the tightest:
//
//	byIP, err := ratelimit.New(client, ratelimit.Options{Downstream: "ip", Key: ratelimit.ByIP})
//	byKey, err := ratelimit.New(client, ratelimit.Options{Downstream: "api", Key: ratelimit.ByAPIKey("Authorization")})
//	handler = byIP.Wrap(byKey.Wrap(handler))
//
// Every check, failed ones included, is reported to the client's [queue.Observer].
package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

// A Fallback says what becomes of requests while Redis is away.
type Fallback int

// The fallbacks.
const (
	// Refuse answers 503.
	Refuse Fallback = iota
	// Allow lets every request pass.
	Allow
	// Local limits each key to [Options.LocalRate], within this process.
	Local
)

// Options configure a [Limiter]. Downstream and Key are required.
type Options struct {
	// Downstream names the configuration that holds the limit.
	Downstream string
	// Key returns the tenant that a request counts against. It is stored in
	// Redis, so it must be no secret. Requests with an empty key share one limit.
	Key func(*http.Request) string
	// Cost returns what a request spends. Default 1.
	Cost func(*http.Request) int

	// Timeout is how long Redis may take before it counts as away. Default 1s.
	Timeout time.Duration
	// Fallback defaults to [Refuse].
	Fallback Fallback
	// LocalRate is this process's share of each key's limit, for [Local].
	LocalRate queue.Rate

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Limiter is safe for concurrent use.
type Limiter struct {
	client *queue.Client
	opts   Options
	local  *localLimiter
	// warnings keeps an outage from logging a line for each request.
	warnings rate.Sometimes
}

// New returns a limiter that checks through client.
func New(client *queue.Client, opts Options) (*Limiter, error) {
	switch {
	case opts.Downstream == "" || opts.Key == nil:
		return nil, errors.New("ratelimit: Downstream and Key are required")
	case opts.Fallback < Refuse || opts.Fallback > Local:
		return nil, errors.New("ratelimit: Fallback is not Refuse, Allow or Local")
	case (opts.Fallback == Local) != (opts.LocalRate.Count > 0 && opts.LocalRate.Per > 0):
		return nil, errors.New("ratelimit: the Local fallback and a LocalRate above zero go together")
	}
	opts.Timeout = cmp.Or(opts.Timeout, time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	l := &Limiter{client: client, opts: opts, warnings: rate.Sometimes{Interval: 10 * time.Second}}
	if opts.Fallback == Local {
		l.local = newLocalLimiter(opts.LocalRate)
	}
	return l, nil
}

// Wrap returns a handler that passes admitted requests to next. The others get
// 429 with Retry-After, as an RFC 9457 problem.
func (l *Limiter) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		allowance, err := l.check(r)
		if err != nil {
			l.problem(r.Context(), err).Write(w)
			return
		}
		outer, err := strconv.ParseInt(w.Header().Get(api.HeaderRemaining), 10, 64)
		if err != nil || allowance.Remaining < outer {
			api.SetAllowance(w.Header(), allowance)
		}
		next.ServeHTTP(w, r)
	})
}

func (l *Limiter) check(r *http.Request) (queue.Allowance, error) {
	scope := queue.Scope{Downstream: l.opts.Downstream, Tenant: cmp.Or(l.opts.Key(r), queue.DefaultTenant)}
	cost := 1
	if l.opts.Cost != nil {
		cost = max(l.opts.Cost(r), 1)
	}
	// If hanging up could fail the check, it would be a way past the Allow fallback.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), l.opts.Timeout)
	defer cancel()
	allowance, err := l.client.Check(ctx, scope, cost)
	if !errors.Is(err, queue.ErrUnavailable) && !errors.Is(err, context.DeadlineExceeded) {
		return allowance, err
	}

	l.warn(ctx, err)
	switch l.opts.Fallback {
	case Allow:
		return queue.Allowance{}, nil
	case Local:
		return l.local.check(scope.Tenant, cost, time.Now())
	}
	return queue.Allowance{}, errUnavailable
}

var errUnavailable = api.NewProblem(api.CodeUnavailable, "the rate limiter is unavailable")

// problem returns err in words for the public, who need not know what is behind the gateway.
func (l *Limiter) problem(ctx context.Context, err error) *api.Problem {
	switch problem := api.FromError(err); problem.Code {
	case api.CodeUnavailable:
		return errUnavailable
	case api.CodeRateLimited, api.CodeQueueFull:
		problem.Detail = "too many requests"
		return problem
	case api.CodeInvalid:
		return api.NewProblem(api.CodeInvalid, "the request's rate limit key is not valid")
	case api.CodeImpossible:
		l.warn(ctx, err)
		return api.NewProblem(api.CodeImpossible, "the rate limit could never admit this request")
	}
	l.warn(ctx, err)
	return api.NewProblem(api.CodeInternal, "the rate limiter is not set up")
}

func (l *Limiter) warn(ctx context.Context, err error) {
	l.warnings.Do(func() {
		l.opts.Logger.WarnContext(ctx, "rate limit check failed", "downstream", l.opts.Downstream, "error", err)
	})
}
