package why

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

// action is what a process has to do next for an object to make progress.
type action struct {
	process string
	// task completes "PROCESS has yet to".
	task string
	// objects are what the process reads and writes. It records its Warning Events on the first.
	objects []trace.Ref
	// calls picks its CSI calls, if it makes any, and plugin is the process that serves them.
	calls  func(*trace.Step) bool
	plugin string
	// driver is set if the process is a sidecar.
	driver string
	// warnings are the reasons of the Events with which the process reports a failure.
	warnings []string
	// statusError is the error that an object's status holds.
	statusError string
	// idleReason says what the process waits for between its steps, if that is known.
	idleReason string
}

func (e *Explainer) actionOn(object metav1.Object, process, task string, others ...trace.Ref) action {
	return action{process: e.activeReplica(process), task: task, objects: append([]trace.Ref{e.refs[object]}, others...)}
}

// controllerAction is an action of a controller that belongs to no driver.
func (e *Explainer) controllerAction(object metav1.Object, role names.Role, task string, others ...trace.Ref) action {
	return e.actionOn(object, string(role), task, others...)
}

// sidecarAction is an action of one of a driver's sidecars.
func (e *Explainer) sidecarAction(
	object metav1.Object, driver string, sidecar names.Role, task string, others ...trace.Ref,
) action {
	prefix, installed := e.state.Drivers[driver]
	if !installed && e.state.Drivers != nil {
		prefix = driver + "/"
	}
	act := e.actionOn(object, prefix+string(sidecar), task, others...)
	act.driver = driver
	// A replica talks to the driver in its own pod.
	act.plugin = prefix + names.Process{Role: names.Driver, Replica: names.ParseProcess(act.process).Replica}.String()
	return act
}

// covers reports whether a step is part of the action.
func (act action) covers(step *trace.Step) bool {
	if step.Kind == trace.CSIRequest || step.Kind == trace.CSIReply {
		return act.calls != nil && act.calls(step)
	}
	return slices.Contains(act.objects, step.Object)
}

// awaits ends a chain: it names the action, and what keeps its process from taking it.
func (e *Explainer) awaits(act action) fact {
	return factf("%s has yet to %s", act.process, act.task).because(e.obstacles(act)...)
}

// obstacles returns the most definite reason that is known for an action not having been taken.
func (e *Explainer) obstacles(act action) []fact {
	if e.isAbsent(act.process) {
		return append([]fact{e.absent(act.process)}, e.lastFailure(act)...)
	}
	for _, process := range []string{act.plugin, act.process} {
		if e.isStopped(process) {
			return []fact{e.stopped(process)}
		}
	}
	if lease := e.awaitedLease(act.process); lease != nil {
		return []fact{*lease}
	}
	if definite := append(e.attemptUnderWay(act), e.frozenPart(act.process)...); len(definite) > 0 {
		return definite
	}
	// A step about another object may block a worker or a watch, but that is not certain, so it is only mentioned.
	var facts []fact
	working := func(step *trace.Step) bool { return step.Object.Kind != names.Lease }
	if other := cmp.Or(e.waiting(act.process, true, nil), e.waiting(act.process, false, working)); other != nil {
		facts = append(facts, factf("meanwhile %s", waits(other).text))
	}
	facts = append(e.lastFailure(act), facts...)
	if len(facts) > 0 {
		return facts
	}
	if act.idleReason != "" && e.state.Dump != nil {
		return []fact{factf("%s", act.idleReason).unresolved().blockedBy(e.whereToLook(act).blockers...)}
	} else if act.idleReason != "" {
		return []fact{factf("%s", act.idleReason)}
	}
	if e.state.Dump != nil {
		return []fact{e.whereToLook(act)}
	}
	return []fact{factf("no failure is on record, and no step of %s is waiting", act.process)}
}

// attemptUnderWay describes the step or the call at which the action stands, if it has begun.
func (e *Explainer) attemptUnderWay(act action) []fact {
	if held := e.waiting(act.process, true, act.covers); held != nil {
		return []fact{waits(held)}
	}
	if call := e.unfinishedCall(act); call != nil {
		return []fact{*call}
	}
	if write := e.failingWrite(act); write != nil {
		return []fact{*write}
	}
	if next := e.waiting(act.process, false, act.covers); next != nil {
		return []fact{waits(next)}
	}
	return nil
}

// lastFailure returns the last failure that an object's status or its Events record.
func (e *Explainer) lastFailure(act action) []fact {
	if act.statusError != "" {
		return []fact{e.quote(report{intro: "the last attempt failed: ", message: act.statusError, readings: read(act.statusError, false)})}
	}
	return e.lastWarning(act)
}

func (e *Explainer) isDown(process string) bool {
	running, known := e.state.Running[process]
	return known && !running
}

func (e *Explainer) isAbsent(process string) bool {
	_, known := e.state.Running[process]
	return !known && e.state.Running != nil
}

func (e *Explainer) absent(process string) fact {
	parsed := names.ParseProcess(process)
	driver := parsed.Driver
	parsed.Driver = ""
	if parsed.String() == process {
		return factf("there is no process %s in this cluster", process)
	}
	if _, installed := e.state.Drivers[driver]; installed {
		return factf("driver %s runs no %s", driver, parsed)
	}
	return e.noDriver(driver)
}

func (e *Explainer) noDriver(name string) fact {
	var found []string
	for installed := range e.state.Drivers {
		found = append(found, installed)
	}
	return factf("no driver %s is installed%s", name, suggest.DidYouMean(name, found))
}

func (e *Explainer) down(process string) fact {
	for _, step := range slices.Backward(e.steps[process]) {
		if step.Kind == trace.Crash && step.Failure != nil {
			return factf("%s is down: it exited at %v, and starts again after a back-off: %s",
				process, formatTime(step.Time), step.Detail)
		} else if step.Kind == trace.Crash {
			return factf("%s has been down since %v, and nobody has started it", process, formatTime(step.Time))
		}
	}
	return factf("%s is not running", process)
}

func (e *Explainer) waiting(process string, held bool, wanted func(*trace.Step) bool) *Waiting {
	for i := range e.state.Waiting {
		if w := &e.state.Waiting[i]; w.Process == process && (w.HeldAt != "") == held && (wanted == nil || wanted(&w.Step)) {
			return w
		}
	}
	return nil
}

func waits(w *Waiting) fact {
	if w.HeldAt != "" {
		return factf("the script holds the step \"%s\" (%s)", w.Selector(), w.HeldAt)
	}
	return factf("the step \"%s\" is waiting its turn", w.Selector())
}
