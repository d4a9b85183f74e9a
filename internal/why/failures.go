package why

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/sim/trace"
)

// unfinishedCall describes the action's latest CSI call for any one volume, if it failed or has no answer yet.
func (e *Explainer) unfinishedCall(act action) *fact {
	steps, seen := e.steps[act.process], map[trace.Ref]bool{}
	for i, step := range slices.Backward(steps) {
		if step.Kind == trace.Crash {
			break
		}
		if step.Kind != trace.CSIRequest && step.Kind != trace.CSIReply || !act.covers(step) || seen[step.Object] {
			continue
		}
		seen[step.Object] = true
		if step.Kind == trace.CSIReply && step.Failure == nil {
			continue
		}
		head := factf("%s", step.Verb)
		if step.Object.Name != "" {
			head.text += " of " + step.Object.String()
		}
		if failures := e.failures(steps[:i+1], step, trace.CSIReply, act); failures != "" {
			head.text += " " + failures
		} else {
			head.text += " has had no answer for " + formatTime(e.state.Now-step.Time)
		}
		paused := func(s *trace.Step) bool { return s.Kind == trace.Pause && s.Object == step.Object }
		if next := cmp.Or(e.waiting(step.Peer, true, paused), e.waiting(step.Peer, false, paused),
			e.waiting(act.process, false, act.covers)); next != nil {
			head = head.because(waits(next))
		}
		return &head
	}
	return nil
}

// failingWrite describes the action's latest API write, if it failed in a way that is not routine.
func (e *Explainer) failingWrite(act action) *fact {
	steps := e.steps[act.process]
	for i, step := range slices.Backward(steps) {
		if step.Kind != trace.APIReply || !act.covers(step) || step.Verb == "get" && step.Failure == nil {
			continue
		}
		if step.Failure == nil || !e.injected(step) && isRoutine(step.Failure) {
			break
		}
		return new(factf("its %s of %s %s", step.Verb, step.Object, e.failures(steps[:i+1], step, trace.APIReply, act)))
	}
	return nil
}

// failures describes how many of the latest requests like this one have failed in a row with the same code. It returns
// "" if none has.
func (e *Explainer) failures(steps []*trace.Step, like *trace.Step, replies trace.Kind, act action) string {
	count, last := failuresInARow(steps, like, replies, act)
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

// failuresInARow counts what failures describes, and returns the last reply.
func failuresInARow(steps []*trace.Step, like *trace.Step, replies trace.Kind, act action) (count int, last *trace.Step) {
	for _, step := range slices.Backward(steps) {
		if step.Kind != replies || step.Verb != like.Verb || step.Object != like.Object || !act.covers(step) {
			continue
		}
		last = cmp.Or(last, step)
		if step.Failure == nil || step.Failure.Code != last.Failure.Code {
			break
		}
		count++
	}
	return count, last
}

// isRoutine reports whether a refusal is one that a stale cache causes, and that a retry gets over.
func isRoutine(failure *trace.Failure) bool {
	return slices.Contains([]string{"Conflict", "NotFound", "AlreadyExists"}, failure.Code)
}

func (e *Explainer) injected(reply *trace.Step) bool {
	return reply.Fault || reply.Cause > 0 && e.state.Trace[reply.Cause-1].Fault
}

// lastWarning returns the latest Warning about an action. It looks in the trace, and then for the most specific of the
// stored Events that predate the trace.
func (e *Explainer) lastWarning(act action) []fact {
	if len(act.warnings) == 0 {
		return nil
	}
	ref, traced := act.objects[0], map[string]bool{}
	for i := len(e.state.Trace) - 1; i >= 0; i-- {
		for _, event := range slices.Backward(e.state.Trace[i].Events) {
			if event.Object != ref || !slices.Contains(act.warnings, event.Reason) {
				continue
			}
			traced[event.Reason] = true
			if event.Process == act.process {
				return []fact{factf("its last warning was %s: %s", event.Reason, event.Message)}
			}
		}
	}
	events := slices.DeleteFunc(e.currentEvents(e.Find(ref)), func(event *corev1.Event) bool {
		return !slices.Contains(act.warnings, event.Reason) || traced[event.Reason]
	})
	if len(events) == 0 {
		return nil
	}
	best := slices.MaxFunc(events, func(a, b *corev1.Event) int {
		return cmp.Compare(eventReport(a, "").weight(), eventReport(b, "").weight())
	})
	which := "last"
	if best != events[0] {
		which = "most specific"
	}
	return []fact{e.quote(eventReport(best,
		fmt.Sprintf("the %s warning on %s, seen %s, was %s: ", which, ref, times(apiobject.TimesSeen(best)), best.Reason)))}
}
