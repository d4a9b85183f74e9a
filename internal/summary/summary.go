// Package summary words the lines that stand beside a verdict, so that every form of output has the same.
package summary

import (
	"fmt"
	"slices"
	"strings"
)

// KnownBugs is the one line that stands for all findings of known upstream bugs.
func KnownBugs(names []string) string {
	const mostNamed = 3
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	list := strings.Join(names[:min(len(names), mostNamed)], ", ")
	if len(names) > mostNamed {
		list += fmt.Sprintf(" and %d more", len(names)-mostNamed)
	}
	return "Known upstream bugs, which fail nothing: " + list + ". For details, add -v."
}

// NotSimulated lists what a run left out, an item a line. It is empty if nothing was.
func NotSimulated(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "Not simulated:\n  " + strings.Join(items, "\n  ") + "\n"
}
