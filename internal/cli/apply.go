package cli

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/internal/configfile"
)

func (a *app) applyCommand() *cobra.Command {
	var (
		file       string
		dryRun     bool
		try        []string
		ifRevision int64
	)
	cmd := &cobra.Command{
		Use:   "apply --file FILE",
		Short: "Change the configuration, live",
		Long: `Replace the downstreams that the file names, and leave the others alone. The
change reaches every daemon within a second and drops no job.

--try gives the file's tenant limits to the named tenants and changes nothing
else. Apply the whole file when you are satisfied, or roll back.`,
		Example: `  shaperctl apply --file shaper.yaml --dry-run
  shaperctl apply --file shaper.yaml --try sms/acme --try sms/trial
  shaperctl apply --file shaper.yaml`,
		Args: cobra.NoArgs,
		RunE: a.run(func(ctx context.Context, _ []string) error {
			name, text, err := a.readSettings(file)
			if err != nil {
				return err
			}
			config, err := configfile.Parse(name, text)
			if err != nil {
				return err
			}
			source := filepath.Base(name)
			if len(try) > 0 {
				var revision int64
				if text, revision, err = a.trial(ctx, config, try); err != nil {
					return err
				}
				source, ifRevision = "trial of "+source, cmp.Or(ifRevision, revision)
			}
			return a.change(ctx, request{
				method: http.MethodPut, path: configPath, body: text, contentType: api.TypeYAML, ifRevision: ifRevision,
				query: params("source", clip(source, maxNoteWidth), "dry_run", ifSet(dryRun)),
			})
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&file, "file", "f", "", "the configuration's `file`, or - for standard input")
	flags.BoolVar(&dryRun, "dry-run", false, "only show what would change, with each limit's worst case")
	flags.StringArrayVar(&try, "try", nil, "apply the file's tenant limits to this `DOWNSTREAM/TENANT` alone; may repeat")
	flags.Int64Var(&ifRevision, "if-revision", 0, "change nothing unless this `revision` is in force")
	cobra.CheckErr(cmd.MarkFlagRequired("file"))
	return cmd
}

// readSettings reads at most a byte more than configfile takes, which is enough to be refused.
func (a *app) readSettings(file string) (name string, text []byte, err error) {
	in, err := a.open(file)
	if err != nil {
		return "", nil, err
	}
	defer in.Close()
	if text, err = io.ReadAll(io.LimitReader(in, configfile.MaxSize+1)); err != nil {
		return "", nil, usage("%w", err)
	}
	return in.name, text, nil
}

// change makes a request that changes the configuration, and shows the difference.
func (a *app) change(ctx context.Context, req request) error {
	applied, err := call[api.Applied](ctx, a.api, req)
	if err != nil {
		return err
	}
	return a.show(applied, func() {
		for _, c := range applied.Changes {
			a.out.line("%s", configfile.Change{Key: c.Path, Old: c.Old, New: c.New})
			if c.Note != "" {
				a.out.line("    %s", c.Note)
			}
		}
		switch changes := counted(len(applied.Changes), "change"); {
		case len(applied.Changes) == 0:
			a.out.line("No change from revision %d.", applied.Revision)
		case applied.DryRun:
			a.out.line("Dry run: %s to revision %d, not applied.", changes, applied.Revision)
		default:
			a.out.line("Applied %s as revision %d.", changes, applied.Revision)
		}
	})
}
