package audit

import (
	"strings"

	"github.com/csisim/csisim/sim/trace"
)

// ledger is what a trace has shown so far: API objects, storage backends and CSI calls.
// Step numbers stand for moments, and zero for never. What is ranged over is a slice, so
// that findings come in the same order every time.
type ledger struct {
	steps trace.Trace
	now   *trace.Step
	apiLedger
	drivers []*driverLedger
	// calls holds the lifecycle calls by the number of their request.
	calls map[int]*call
	// open are the calls whose handler is running.
	open []*call

	lookups          *lookups
	finalizerWriters finalizerWriters

	checks   []*invariant
	running  *invariant
	findings []trace.Finding
	filed    map[filedKey]bool
	cases    map[*invariant]int
}

func replay(steps trace.Trace, checks []*invariant) *ledger {
	l := &ledger{
		steps: steps, now: &trace.Step{}, checks: checks, apiLedger: newAPILedger(),
		calls: map[int]*call{}, filed: map[filedKey]bool{}, cases: map[*invariant]int{},
	}
	l.surveyDrivers()
	for i := range steps {
		l.take(&steps[i])
	}
	return l
}

// take books a step's parts in the order in which they must have happened.
func (l *ledger) take(step *trace.Step) {
	l.now = step
	switch step.Kind {
	case trace.CSIRequest:
		l.bookRequest(step)
	case trace.CSIReply:
		l.bookReply(step)
	case trace.Crash:
		l.bookCrash(step)
	case trace.Start:
		if node, ok := strings.CutPrefix(step.Process, "kubelet@"); ok {
			l.node(node).kubelet = true
		}
	case trace.Note:
		if action, node, ok := nodeAction(step); ok && (action == "stop" || action == "delete") {
			l.bookPowerOff(node, action == "delete")
		}
	}
	for i := range step.Changes {
		for _, l.running = range l.checks {
			if l.running.write != nil {
				l.running.write(l, &step.Changes[i])
			}
		}
		l.bookChange(&step.Changes[i])
	}
	for _, effect := range step.Effects {
		l.bookEffect(effect)
	}
	for _, served := range step.Served {
		l.bookServed(served)
	}
	if step.Failure != nil || len(step.Changes)+len(step.Mutations)+len(step.Served) > 0 {
		for _, l.running = range l.checks {
			if l.running.step != nil {
				l.running.step(l, step)
			}
		}
	}
}

func (l *ledger) judgeRest() {
	for _, l.running = range l.checks {
		if l.running.rest != nil {
			l.running.rest(l)
		}
	}
}

func nodeAction(step *trace.Step) (action, node string, ok bool) {
	if step.Kind != trace.Note || step.Verb != "node" {
		return "", "", false
	}
	return strings.Cut(step.Detail, " ")
}

// at gives a step by its number, and an empty one for a number that the trace lacks.
func (l *ledger) at(n int) *trace.Step {
	if n < 1 || n > len(l.steps) {
		return &trace.Step{}
	}
	return &l.steps[n-1]
}

// firstAfter gives the number of the first matching step after n and up to the present.
func (l *ledger) firstAfter(n int, match func(*trace.Step) bool) int {
	for n++; n <= l.now.N; n++ {
		if match(l.at(n)) {
			return n
		}
	}
	return 0
}

// syncedAfter gives the step at which the process that died at a step had filled its caches again.
func (l *ledger) syncedAfter(crash int) (synced int) {
	listed := map[string]bool{}
	for n := crash; n <= l.now.N; n++ {
		if s := l.at(n); s.Kind == trace.APIReply && s.Verb == "list" && s.Process == l.at(crash).Process && s.Failure == nil && !listed[s.Object.Kind] {
			listed[s.Object.Kind], synced = true, n
		}
	}
	return synced
}

// heardOf gives the step that brought a write to a process's cache, by a watch or a list.
func (l *ledger) heardOf(process string, write int) int {
	changes := l.at(write).Changes
	if len(changes) == 0 {
		return 0
	}
	return l.firstAfter(write, func(s *trace.Step) bool {
		if s.Process != process || s.Object.Kind != changes[0].Object.Kind || s.Cause < write || s.Failure != nil {
			return false
		}
		return s.Kind == trace.Watch || s.Kind == trace.APIReply && s.Verb == "list"
	})
}

// roleOf drops the driver, the replica and the node from a process's name.
func roleOf(process string) string {
	role, _, _ := strings.Cut(process[strings.LastIndexByte(process, '/')+1:], "@")
	return withoutReplica(role)
}

// blameOf says who answers for what a process does.
func blameOf(process string) string {
	switch role := roleOf(process); role {
	case blameDriver, blameProvisioner, blameAttacher, blameResizer, blameSnapshotter, blameSnapshotController:
		return role
	case "binder", "pvc-protection", "pv-protection", "vac-protection", "attach-detach", "node-controller", "workloads", "scheduler", "kubelet":
		return blameKubernetes
	}
	return process
}
