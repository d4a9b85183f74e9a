package sim

import (
	"cmp"
	"slices"
	"strings"
)

// describeLeaks joins the stacks of the goroutines that outlived a world. The runtime lists them in
// an order that depends on earlier runs, so they are sorted by what started them.
func describeLeaks(stacks []string) string {
	slices.SortStableFunc(stacks, func(a, b string) int { return cmp.Compare(creatorOf(a), creatorOf(b)) })
	return strings.Join(stacks, "\n\n")
}

func creatorOf(stack string) string {
	_, rest, _ := strings.Cut(stack, "\ncreated by ")
	function, _, _ := strings.Cut(firstLine(rest), " ")
	return function
}
