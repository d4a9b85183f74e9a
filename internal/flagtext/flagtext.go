// Package flagtext lists flags for help pages.
package flagtext

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"
)

// Usages is pflag's FlagUsages without its noise: "[=true|false]" after a switch, and defaults that are empty.
func Usages(flags *pflag.FlagSet) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		short := "   "
		if flag.Shorthand != "" {
			short = "-" + flag.Shorthand + ","
		}
		value, usage := pflag.UnquoteUsage(flag)
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		_, _ = fmt.Fprintf(table, "  %s --%s\t%s\n", short, strings.TrimSpace(flag.Name+" "+value), usage)
	})
	_ = table.Flush() // A Builder takes every write.
	return text.String()
}
