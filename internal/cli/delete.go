package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/shaper/shaper/internal/api"
)

func (a *app) downstreamCommand() *cobra.Command {
	return group("downstream", "Delete a downstream", a.deleteCommand(1, &cobra.Command{
		Use:   "delete DOWNSTREAM",
		Short: "Remove a downstream with its tenants and results",
		Long: `Remove a downstream from the configuration, with its tenants and results. It asks
first. One that holds jobs needs --purge.`,
		Example: "  shaperctl downstream delete old-sms --purge",
	}))
}

// deleteCommand completes cmd, whose arguments are the first count of DOWNSTREAM TENANT.
func (a *app) deleteCommand(count int, cmd *cobra.Command) *cobra.Command {
	var purge, yes bool
	cmd.Args = names(count, count)
	cmd.ValidArgsFunction = a.completeScope(count)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		scope := scopeOf(args)
		stats, err := a.api.stats(ctx, scope)
		if err != nil {
			return err
		}
		what := describe(scope) + " and its results"
		if scope.Tenant != "" {
			what = "the live settings of " + describe(scope)
		}
		if purge {
			err = a.confirm(ctx, yes, "cancel %s and delete %s", purgeable(stats), what)
		} else if scope.Tenant == "" {
			err = a.confirm(ctx, yes, "delete %s", what)
		}
		if err != nil {
			return err
		}
		req := request{method: http.MethodDelete, path: api.ScopePath(scope), query: params("purge", ifSet(purge)), blocks: sweepTime}
		if _, _, err := a.api.do(ctx, req); err != nil {
			return err
		}
		return a.show(struct {
			Downstream string `json:"downstream"`
			Tenant     string `json:"tenant,omitempty"`
			Deleted    bool   `json:"deleted"`
		}{scope.Downstream, scope.Tenant, true}, func() { a.out.line("Deleted %s.", what) })
	})
	cmd.Flags().BoolVar(&purge, "purge", false, "cancel its jobs first")
	yesFlag(cmd, &yes)
	return cmd
}
