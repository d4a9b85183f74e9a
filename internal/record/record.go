// Package record holds what it takes to repeat a run: the actions that were done to the cluster, and
// the steps that were waiting. A cluster fills a record in, and the shrinker reads it.
package record

import (
	"iter"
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

// Action is something that was done to the cluster from outside, such as a write or a crash.
type Action struct {
	Command
	// From and To are the lengths of the trace before and after.
	From, To int
	// Early is true if it came before the cluster started.
	Early bool
	// ByUser is true for the scenario's actions, and false for those that a search added.
	ByUser bool
	// Installs is true if it sets up a sidecar as the driver's manifests say. Shrinking keeps such an action.
	Installs bool
}

// Wait is a step that began to wait for its turn, whether or not it was taken.
type Wait struct {
	Step *trace.Step
	// From is the length of the trace when it began to wait.
	From int
}

// Turn is one action of the scenario in a systematic run. Its numbers are lengths of the trace.
type Turn struct {
	Name string
	// The scenario was ready for the action at Since, began it at From, and was waiting again at To.
	Since, From, To int
	// Busy is true if a retry, a restart or a delayed step was still to come when it began.
	Busy bool
}

// Run is the record of one run.
type Run struct {
	Trace trace.Trace
	// End is the length of the trace when the scenario was over. Later steps only bring the cluster to rest.
	End     int
	Actions []Action
	Waits   []Wait
	// Wakes are the times at which a wait of the scenario ended, in order.
	Wakes []time.Duration

	// HasFixedName is set for a scenario with a user's controller, which may get to its objects in another order each
	// time. It reports whether an object has the same name in every run.
	HasFixedName func(trace.Ref) bool

	// The remaining fields are filled in only by a run with named perturbations.

	Turns []Turn
	// Overtook has, by step number, how many older steps with the same selector were still waiting, if any were.
	Overtook map[int]int
	// Perturbed says that the run's last perturbation found its step, and PerturbedAt is the length of the trace then.
	Perturbed   bool
	PerturbedAt int
}

// WaitsBackward goes through the waits from the last to the first. With each it tells whether its step was overtaken: whether
// a request or a reply that began to wait later was taken sooner. Watch events overtake nothing, because their age is that
// of their write.
func (r *Run) WaitsBackward() iter.Seq2[Wait, bool] {
	return func(yield func(Wait, bool) bool) {
		// earliestLater is the first to be taken of the steps that began to wait after the current one.
		earliestLater, batchFirst, batch := len(r.Trace)+1, len(r.Trace)+1, -1
		for _, wait := range slices.Backward(r.Waits) {
			if wait.From != batch {
				earliestLater, batch = batchFirst, wait.From
			}
			if wait.Step.N > 0 && wait.Step.Kind != trace.Watch {
				batchFirst = min(batchFirst, wait.Step.N)
			}
			if !yield(wait, wait.Step.N > earliestLater) {
				return
			}
		}
	}
}
