package sim

import (
	"cmp"
	"slices"
	"strings"
)

// managerPackage is where controller-runtime starts and stops its runnables.
const managerPackage = "sigs.k8s.io/controller-runtime/pkg/manager."

// describeLeaks joins the stacks of the goroutines that outlived a world. The runtime lists them in
// an order that depends on earlier runs, so they are sorted by what started them.
func describeLeaks(stacks []string) string {
	stacks = slices.DeleteFunc(stacks, leftByManager)
	slices.SortStableFunc(stacks, func(a, b string) int { return cmp.Compare(creatorOf(a), creatorOf(b)) })
	return strings.Join(stacks, "\n\n")
}

func creatorOf(stack string) string {
	_, rest, _ := strings.Cut(stack, "\ncreated by ")
	function, _, _ := strings.Cut(firstLine(rest), " ")
	return function
}

// leftByManager reports whether a goroutine is blocked in the manager's own code. A manager that is
// stopped while it starts may leave one, which is the doing of the crash and not of the controller.
func leftByManager(stack string) bool {
	_, frames, _ := strings.Cut(stack, "\n")
	return strings.HasPrefix(frames, managerPackage)
}
