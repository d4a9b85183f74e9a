package schedule

import (
	"cmp"
	"slices"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

func took(run *record.Run, step *trace.Step) bool { return step.N > 0 && step.N <= run.End }

// takenSteps lists the steps that the schedule chose.
func takenSteps(run *record.Run) (steps []*trace.Step) {
	for _, wait := range run.Waits {
		if took(run, wait.Step) {
			steps = append(steps, wait.Step)
		}
	}
	slices.SortFunc(steps, func(a, b *trace.Step) int { return cmp.Compare(a.N, b.N) })
	return steps
}
