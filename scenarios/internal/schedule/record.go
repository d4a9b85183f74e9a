package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// WritePrefix starts the name of an action that writes to the API.
const WritePrefix = "write "

// Command is a line of a script.
type Command struct {
	Words []string
	// Manifests holds, for an apply, the JSON of each file that it names.
	Manifests [][]byte
}

// Deed is something that was done to the cluster from outside.
type Deed struct {
	Command
	// From and To are the lengths of the trace before and after.
	From, To int
	// Early deeds came before the cluster started.
	Early bool
	// ByUser tells the scenario's deeds from the schedule's.
	ByUser bool
}

// Wait is a step that arose, whether or not it was taken.
type Wait struct {
	Step *trace.Step
	// From is the length of the trace when it arose.
	From int
}

// Record is what it takes to repeat a run.
type Record struct {
	Trace trace.Trace
	// End is the length of the trace when the scenario was over, and the schedule with it.
	End   int
	Deeds []Deed
	Waits []Wait
	// Wakes are the times at which a wait of the scenario ended, in order.
	Wakes []time.Duration
}

func (r *Record) took(step *trace.Step) bool { return step.N > 0 && step.N <= r.End }

// taken lists the steps that the schedule chose.
func (r *Record) taken() (steps []*trace.Step) {
	for _, wait := range r.Waits {
		if r.took(wait.Step) {
			steps = append(steps, wait.Step)
		}
	}
	slices.SortFunc(steps, func(a, b *trace.Step) int { return cmp.Compare(a.N, b.N) })
	return steps
}
