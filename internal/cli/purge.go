package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/internal/human"
)

func (a *app) purgeCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "purge DOWNSTREAM [TENANT]",
		Short: "Cancel all waiting, delayed, unknown and failed jobs",
		Long: `Cancel all waiting, delayed, unknown and failed jobs. Calls in progress finish.
It asks first, and with no terminal to ask on it needs --yes.`,
		Example: `  shaperctl purge sms acme
  shaperctl purge sms --yes`,
		Args:              names(1, 2),
		ValidArgsFunction: a.completeScope(2),
		RunE: a.run(func(ctx context.Context, args []string) error {
			scope := scopeOf(args)
			stats, err := a.api.stats(ctx, scope)
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, yes, "cancel %s in %s", purgeable(stats), describe(scope)); err != nil {
				return err
			}
			purged, err := call[api.Count](ctx, a.api, request{method: http.MethodPost, path: api.ScopePath(scope) + "/purge", blocks: sweepTime})
			if err != nil {
				return err
			}
			return a.show(purged, func() { a.out.line("Canceled %s in %s.", counted(purged.Count, "job"), describe(scope)) })
		}),
	}
	yesFlag(cmd, &yes)
	return cmd
}

func purgeable(s api.Stats) string {
	return fmt.Sprintf("%s (%s waiting, %s delayed, %s unknown, %s failed)", counted(s.Waiting+s.Delayed+s.Unknown+s.Failed, "job"),
		human.Number(s.Waiting), human.Number(s.Delayed), human.Number(s.Unknown), human.Number(s.Failed))
}
