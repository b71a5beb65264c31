// Package program holds what shaperd and shaperctl do alike at start.
package program

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Version is the module's, which the go command stamps into the program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

// ReadVariables sets each flag that was not given from its variable: --data-dir
// from SHAPER_DATA_DIR.
func ReadVariables(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "SHAPER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := getenv(name)
		builtIn := flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil
		if err != nil || value == "" || flag.Changed || builtIn {
			return
		}
		if err = flags.Set(flag.Name, value); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	})
	return err
}
