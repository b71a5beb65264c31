package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shaper/shaper/internal/configfile"
)

func newInit() *cobra.Command {
	return &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented configuration to start from",
		Long:  `Write a commented configuration to FILE, by default shaper.yaml, or with "-" to standard output.`,
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := "shaper.yaml"
			if len(args) > 0 {
				path = args[0]
			}
			if path == "-" {
				return show(cmd, configfile.Starter())
			}
			if err := create(path, configfile.Starter()); err != nil {
				return err
			}
			return show(cmd, fmt.Appendf(nil, "Wrote %[1]s. Set its url and rate, then run: shaperd --config %[1]s\n", path))
		},
	}
}

func newSchema() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of the configuration, for editors",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return show(cmd, configfile.Schema()) },
	}
}

func newPresets() *cobra.Command {
	return &cobra.Command{
		Use:       "presets [NAME]",
		Short:     "List the presets for known providers, or print one",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: configfile.Presets(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return show(cmd, []byte(strings.Join(cmd.ValidArgs, "\n")+"\n"))
			}
			preset, err := configfile.Preset(args[0])
			if err != nil {
				return err
			}
			return show(cmd, preset)
		},
	}
}

func show(cmd *cobra.Command, text []byte) error {
	_, err := cmd.OutOrStdout().Write(text)
	return err
}

func create(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; name another file", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
