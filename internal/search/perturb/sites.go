package perturb

import (
	"slices"
	"time"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// Sites says what one run, random or systematic, did to each write, call and pause point of the code under test.
// Each count is 0 or 1.
func Sites(r *record.Run, tested func(process string) bool) map[string]explore.Site {
	sites := map[string]explore.Site{}
	crashes := crashesOf(r.Trace)
	for wait, overtaken := range r.WaitsBackward() {
		step := wait.Step
		name, owner := siteOf(step)
		if name == "" || wait.From >= len(r.Trace) || !tested(owner) {
			continue
		}
		site := sites[name]
		site.Reached = 1
		end := endOfWait(r.Trace, wait)
		if step.Fault {
			site.Failed = 1
		}
		// A step that waits is cut short by a crash, and so is the code that follows one that has just been taken.
		if slices.ContainsFunc(crashes[owner], func(n int) bool { return n > wait.From && n <= end+1 }) {
			site.Crashed = 1
		} else if overtaken || r.Trace[end-1].Time-r.Trace[wait.From].Time > time.Second {
			site.Delayed = 1
		}
		sites[name] = site
	}
	return sites
}

// siteOf names the place in some process's code that a step belongs to. It gives "" for a read or a watch event.
func siteOf(step *trace.Step) (name, owner string) {
	withoutNode := func(process string) string {
		parsed := names.ParseProcess(process)
		return names.Process{Driver: parsed.Driver, Role: parsed.Role}.String()
	}
	switch step.Kind {
	case trace.APIRequest, trace.APIReply:
		if names.IsWrite(step.Verb) && step.Object.Kind != names.Lease {
			return step.Process + " " + step.Verb + " " + step.Object.Kind, step.Process
		}
	case trace.CSIRequest, trace.CSIReply:
		if step.Object.Name != "" && !names.IsInspector(step.Process) {
			return withoutNode(step.Peer) + " " + step.Verb, step.Peer
		}
	case trace.Pause:
		return withoutNode(step.Process) + " " + step.Verb, step.Process
	}
	return "", ""
}

// endOfWait is the number of the step with which a wait ended: the step itself, or else its caller's deadline or crash.
func endOfWait(steps trace.Trace, wait record.Wait) int {
	if wait.Step.N > 0 {
		return min(wait.Step.N, len(steps))
	}
	for i := wait.From; i < len(steps); i++ {
		if s := &steps[i]; s.Process == wait.Step.Process && (s.Kind == trace.Crash || s.Kind == trace.CSIReply && s.Verb == wait.Step.Verb) {
			return s.N
		}
	}
	return wait.From + 1
}

// crashesOf lists the numbers of the injected crashes, by process.
func crashesOf(steps trace.Trace) map[string][]int {
	crashes := map[string][]int{}
	for i := range steps {
		if step := &steps[i]; step.Kind == trace.Crash && step.Fault {
			crashes[step.Process] = append(crashes[step.Process], step.N)
		}
	}
	return crashes
}
