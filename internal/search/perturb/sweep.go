package perturb

import (
	"maps"
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// EveryCall, as the At of a perturbation, makes it a sweep: it applies to the first attempt at every call. A driver's
// calls seldom depend on each other's faults, so one such run does the work of many single ones.
const EveryCall StepID = 1

// sweptSteps says at which kind of step a sweep puts each kind of fault.
var sweptSteps = map[Kind]trace.Kind{
	LoseReply: trace.CSIReply, CrashPeer: trace.CSIRequest, Refuse: trace.Pause, Delay: trace.Pause, Crash: trace.Pause,
}

// AppliesTo reports whether the perturbation is about a step.
func (p Perturbation) AppliesTo(step *trace.Step, name Name) bool {
	if p.At != EveryCall {
		return p.At == name.ID
	}
	return step.Kind == sweptSteps[p.Kind] && !name.Repeat && (&event{Step: step}).isCall()
}

func (x *expander) sweeps() (sweeps []Candidate) {
	for _, kind := range slices.Sorted(maps.Keys(sweptSteps)) {
		sweep := Candidate{Perturbation: Perturbation{Kind: kind, At: EveryCall}, Class: uint64(kind), Cost: sweepCost}
		// Workloads that make the same calls get the same class.
		verbs := map[string]bool{}
		for i := range x.history {
			if e := &x.history[i]; e.ID != 0 && e.tested && sweep.AppliesTo(e.Step, e.Name) {
				verbs[e.Verb] = true
			}
		}
		if len(verbs) > 1 {
			sweep.Class = hash(sweep.Class, slices.Sorted(maps.Keys(verbs))...)
			sweeps = append(sweeps, sweep)
		}
	}
	return sweeps
}
