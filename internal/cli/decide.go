package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

// A decision cancels or retries jobs, by id or by state.
type decision struct {
	*app
	// verb is also the last segment of the route that acts on a state.
	verb, done string
	// single gives the request that acts on one job.
	single func(queue.Ref) request

	state queue.State
	yes   bool
}

func (a *app) cancelCommand() *cobra.Command {
	d := &decision{app: a, verb: "cancel", done: "Canceled", single: func(ref queue.Ref) request {
		return request{method: http.MethodDelete, path: api.JobPath(ref)}
	}}
	return d.command(&cobra.Command{
		Short: "Cancel jobs, by id or by state",
		Example: `  shaperctl jobs cancel sms acme order-17 order-18
  shaperctl jobs cancel sms --state unknown`,
	}, queue.Waiting, queue.Delayed, queue.Unknown, queue.Failed)
}

func (a *app) retryCommand() *cobra.Command {
	d := &decision{app: a, verb: "retry", done: "Retried", single: func(ref queue.Ref) request {
		return request{method: http.MethodPost, path: api.JobPath(ref) + "/retry"}
	}}
	return d.command(&cobra.Command{
		Short: "Send failed or unknown jobs again, by id or by state",
		Long: `Put failed or unknown jobs back in line with fresh attempts. They are paced and
bounded like any other. An unknown job may already have taken effect.`,
		Example: `  shaperctl jobs retry sms acme order-17
  shaperctl jobs retry sms acme --state failed`,
	}, queue.Failed, queue.Unknown)
}

func (d *decision) command(cmd *cobra.Command, states ...queue.State) *cobra.Command {
	cmd.Use = d.verb + " DOWNSTREAM {TENANT ID... | [TENANT] --state STATE}"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if d.state != "" {
			return names(1, 2)(cmd, args)
		}
		return names(3, math.MaxInt)(cmd, args)
	}
	cmd.ValidArgsFunction = d.completeScope(2)
	cmd.RunE = d.run(func(ctx context.Context, args []string) error {
		if d.state != "" {
			return d.byState(ctx, scopeOf(args))
		}
		return d.byID(ctx, scopeOf(args), args[2:])
	})
	choiceFlag(cmd, &d.state, "state", d.verb+" every job in this `state`", states...)
	yesFlag(cmd, &d.yes)
	return cmd
}

// byID goes on past a job that is gone or in the wrong state.
func (d *decision) byID(ctx context.Context, scope queue.Scope, ids []string) error {
	changed := api.JobPage{Jobs: []api.Status{}}
	var faults []error
	for _, id := range ids {
		job, err := call[api.Status](ctx, d.api, d.single(queue.Ref{Downstream: scope.Downstream, Tenant: scope.Tenant, ID: id}))
		if err == nil {
			changed.Jobs = append(changed.Jobs, job)
			continue
		}
		faults = append(faults, fmt.Errorf("job %q: %w", id, err))
		if !errors.Is(err, queue.ErrNotFound) && !errors.Is(err, queue.ErrWrongState) {
			break
		}
	}
	return cmp.Or(d.show(changed, func() {
		for _, job := range changed.Jobs {
			d.out.line("%s job %q.", d.done, job.ID)
		}
	}), errors.Join(faults...))
}

func (d *decision) byState(ctx context.Context, scope queue.Scope) error {
	if err := d.ask(ctx, scope); err != nil {
		return err
	}
	changed, err := call[api.Count](ctx, d.api, request{
		method: http.MethodPost, path: api.ScopePath(scope) + "/" + d.verb, query: params("state", string(d.state)), blocks: sweepTime,
	})
	if problem, ok := errors.AsType[*api.Problem](err); ok && problem.Count > 0 {
		changed.Count = problem.Count
		err = fmt.Errorf("%w\nRun the command again for the rest", err)
	} else if err != nil {
		return err
	}
	return cmp.Or(d.show(changed, func() {
		d.out.line("%s %s in %s.", d.done, counted(changed.Count, string(d.state)+" job"), describe(scope))
	}), err)
}

// ask comes before what cannot be undone: dropping jobs, or paying for them twice.
func (d *decision) ask(ctx context.Context, scope queue.Scope) error {
	if d.yes || d.verb == "retry" && d.state == queue.Failed {
		return nil
	}
	s, err := d.api.stats(ctx, scope)
	if err != nil {
		return err
	}
	n := map[queue.State]int{queue.Waiting: s.Waiting, queue.Delayed: s.Delayed, queue.Unknown: s.Unknown, queue.Failed: s.Failed}[d.state]
	risk := ""
	if d.verb == "retry" {
		risk = ", which may already have taken effect"
	}
	return d.confirm(ctx, false, "%s %s in %s%s", d.verb, counted(n, string(d.state)+" job"), describe(scope), risk)
}
