package why

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

// move is what a process has to do next.
type move struct {
	process string
	// task completes "PROCESS has yet to".
	task string
	// objects are what it reads and writes on the way. Its warnings are on the first.
	objects []trace.Ref
	// calls picks its CSI calls, if it makes any, and plugin is the process that serves them.
	calls  func(*trace.Step) bool
	plugin string
	// driver is set if the process is a sidecar.
	driver string
	// warnings are the reasons of the Events by which it tells of failure.
	warnings []string
	// recorded is the error that an object's status holds.
	recorded string
	// timer says what the process waits for between its steps, if it is known to.
	timer string
}

func (e *Explainer) moveOn(object metav1.Object, process, task string, others ...trace.Ref) move {
	return move{process: e.acting(process), task: task, objects: append([]trace.Ref{e.refs[object]}, others...)}
}

// sidecarMove is a move of one of a driver's sidecars.
func (e *Explainer) sidecarMove(object metav1.Object, driver, sidecar, task string, others ...trace.Ref) move {
	prefix, installed := e.state.Drivers[driver]
	if !installed && e.state.Drivers != nil {
		prefix = driver + "/"
	}
	m := e.moveOn(object, prefix+sidecar, task, others...)
	m.driver = driver
	// A replica talks to the driver in its own pod.
	m.plugin = prefix + "driver" + strings.TrimPrefix(m.process, prefix+sidecar)
	return m
}

func (m move) covers(step *trace.Step) bool {
	if step.Kind == trace.CSIRequest || step.Kind == trace.CSIReply {
		return m.calls != nil && m.calls(step)
	}
	return slices.Contains(m.objects, step.Object)
}

// awaits ends a chain: it names the move, and what keeps its process from making it.
func (e *Explainer) awaits(m move) link {
	return say("%s has yet to %s", m.process, m.task).because(e.obstacles(m)...)
}

func (e *Explainer) obstacles(m move) []link {
	if e.isAbsent(m.process) {
		return append([]link{e.absent(m.process)}, e.lastWord(m)...)
	}
	for _, process := range []string{m.plugin, m.process} {
		if e.isStopped(process) {
			return []link{e.stopped(process)}
		}
	}
	if lease := e.standingBy(m.process); lease != nil {
		return []link{*lease}
	}
	if held := e.waiting(m.process, true, m.covers); held != nil {
		return []link{waits(held)}
	}
	if call := e.unfinishedCall(m); call != nil {
		return []link{*call}
	}
	if write := e.failingWrite(m); write != nil {
		return []link{*write}
	}
	if next := e.waiting(m.process, false, m.covers); next != nil {
		return []link{waits(next)}
	}
	// Another object's step can block a worker or a watch, but that it does is not known.
	var facts []link
	working := func(step *trace.Step) bool { return step.Object.Kind != "lease" }
	if other := cmp.Or(e.waiting(m.process, true, nil), e.waiting(m.process, false, working)); other != nil {
		facts = append(facts, say("meanwhile %s", waits(other).text))
	}
	facts = append(e.lastWord(m), facts...)
	if len(facts) > 0 {
		return facts
	}
	if m.timer != "" {
		return []link{say("%s", m.timer)}
	}
	if e.state.Dump != nil {
		return []link{e.whereToLook(m)}
	}
	return []link{say("no failure is on record, and no step of %s is waiting", m.process)}
}

// lastWord is the failure that the objects themselves tell of.
func (e *Explainer) lastWord(m move) []link {
	if m.recorded != "" {
		return []link{say("the last attempt failed: %s", m.recorded)}
	}
	return e.lastWarning(m)
}

func (e *Explainer) isDown(process string) bool {
	running, known := e.state.Running[process]
	return known && !running
}

func (e *Explainer) isAbsent(process string) bool {
	_, known := e.state.Running[process]
	return !known && e.state.Running != nil
}

func (e *Explainer) absent(process string) link {
	at := strings.LastIndex(process, "/")
	if at < 0 {
		return say("there is no process %s in this cluster", process)
	}
	if _, installed := e.state.Drivers[process[:at]]; installed {
		return say("driver %s runs no %s", process[:at], process[at+1:])
	}
	return e.noDriver(process[:at])
}

func (e *Explainer) noDriver(name string) link {
	var names []string
	for installed := range e.state.Drivers {
		names = append(names, installed)
	}
	return say("no driver %s is installed%s", name, suggest.DidYouMean(name, names))
}

func (e *Explainer) down(process string) link {
	for _, step := range slices.Backward(e.steps[process]) {
		if step.Kind == trace.Crash && step.Failure != nil {
			return say("%s is down: it exited at %v, and starts again after a back-off: %s", process, clock(step.Time), step.Detail)
		} else if step.Kind == trace.Crash {
			return say("%s has been down since %v, and nobody has started it", process, clock(step.Time))
		}
	}
	return say("%s is not running", process)
}

func (e *Explainer) waiting(process string, held bool, wanted func(*trace.Step) bool) *Waiting {
	for i := range e.state.Waiting {
		if w := &e.state.Waiting[i]; w.Process == process && (w.HeldAt != "") == held && (wanted == nil || wanted(&w.Step)) {
			return w
		}
	}
	return nil
}

func waits(w *Waiting) link {
	if w.HeldAt != "" {
		return say("the script holds the step \"%s\" (%s)", w.Selector(), w.HeldAt)
	}
	return say("the step \"%s\" is waiting its turn", w.Selector())
}

// unfinishedCall tells of the move's latest CSI call for any volume, if it failed or has no answer yet.
func (e *Explainer) unfinishedCall(m move) *link {
	steps, seen := e.steps[m.process], map[trace.Ref]bool{}
	for i, step := range slices.Backward(steps) {
		if step.Kind == trace.Crash {
			break
		}
		if step.Kind != trace.CSIRequest && step.Kind != trace.CSIReply || !m.covers(step) || seen[step.Object] {
			continue
		}
		seen[step.Object] = true
		if step.Kind == trace.CSIReply && step.Failure == nil {
			continue
		}
		told := say("%s", step.Verb)
		if step.Object.Name != "" {
			told.text += " of " + step.Object.String()
		}
		if failures := e.failures(steps[:i+1], step, trace.CSIReply, m); failures != "" {
			told.text += " " + failures
		} else {
			told.text += " has had no answer for " + clock(e.state.Now-step.Time)
		}
		paused := func(s *trace.Step) bool { return s.Kind == trace.Pause && s.Object == step.Object }
		if next := cmp.Or(e.waiting(step.Peer, true, paused), e.waiting(step.Peer, false, paused), e.waiting(m.process, false, m.covers)); next != nil {
			told = told.because(waits(next))
		}
		return &told
	}
	return nil
}

// failingWrite tells of the move's latest API write, if it failed in a way that is not routine.
func (e *Explainer) failingWrite(m move) *link {
	steps := e.steps[m.process]
	for i, step := range slices.Backward(steps) {
		if step.Kind != trace.APIReply || !m.covers(step) || step.Verb == "get" && step.Failure == nil {
			continue
		}
		if step.Failure == nil || !e.injected(step) && slices.Contains([]string{"Conflict", "NotFound", "AlreadyExists"}, step.Failure.Code) {
			break
		}
		return new(say("its %s of %s %s", step.Verb, step.Object, e.failures(steps[:i+1], step, trace.APIReply, m)))
	}
	return nil
}

// failures counts the latest replies to calls like one that failed with the same code.
func (e *Explainer) failures(steps []*trace.Step, like *trace.Step, replies trace.Kind, m move) string {
	var last *trace.Step
	count := 0
	for _, step := range slices.Backward(steps) {
		if step.Kind != replies || step.Verb != like.Verb || step.Object != like.Object || !m.covers(step) {
			continue
		}
		last = cmp.Or(last, step)
		if step.Failure == nil || step.Failure.Code != last.Failure.Code {
			break
		}
		count++
	}
	if count == 0 {
		return ""
	}
	text := "has failed " + times(count) + " with " + last.Failure.Code
	if message := last.Failure.Message; message != "" && message != "injected fault" {
		text += ": " + message
	}
	if e.injected(last) {
		text += " (injected)"
	}
	return text
}

func (e *Explainer) injected(reply *trace.Step) bool {
	return reply.Fault || reply.Cause > 0 && e.state.Trace[reply.Cause-1].Fault
}

// lastWarning gives the latest Warning about a move: from the trace, or else from a stored Event that is older.
func (e *Explainer) lastWarning(m move) []link {
	if len(m.warnings) == 0 {
		return nil
	}
	ref, traced := m.objects[0], map[string]bool{}
	for i := len(e.state.Trace) - 1; i >= 0; i-- {
		for _, event := range slices.Backward(e.state.Trace[i].Events) {
			if event.Object != ref || !slices.Contains(m.warnings, event.Reason) {
				continue
			}
			traced[event.Reason] = true
			if event.Process == m.process {
				return []link{say("its last warning was %s: %s", event.Reason, event.Message)}
			}
		}
	}
	at := slices.IndexFunc(e.state.Objects, func(o Object) bool { return o.Ref == ref })
	events := all(e, func(event *corev1.Event) bool {
		about := event.InvolvedObject
		return at >= 0 && slices.Contains(m.warnings, event.Reason) && !traced[event.Reason] &&
			about.Name == ref.Name && about.Namespace == ref.Namespace && about.Kind == kindOf(e.state.Objects[at].Object)
	})
	if len(events) == 0 {
		return nil
	}
	last := slices.MaxFunc(events, func(a, b *corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	return []link{say("the last warning on %s, seen %s, was %s: %s", ref, times(max(int(last.Count), 1)), last.Reason, last.Message)}
}

func lastSeen(event *corev1.Event) time.Time {
	if event.LastTimestamp.IsZero() {
		return event.EventTime.Time
	}
	return event.LastTimestamp.Time
}
