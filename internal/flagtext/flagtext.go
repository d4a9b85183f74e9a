// Package flagtext lists flags for help pages.
package flagtext

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/suggest"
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

// Suggestion gives " (did you mean …?)" if a parser's error is about a misspelt flag.
func Suggestion(flags *pflag.FlagSet, err error) string {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return ""
	}
	var known []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			known = append(known, "--"+flag.Name)
		}
	})
	return suggest.DidYouMean("--"+unknown.GetSpecifiedName(), known)
}
