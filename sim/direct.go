package sim

import (
	"slices"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// These methods are for a caller that decides every move itself, as a search does.

// Free lists the steps that are not held, oldest first.
func (w *World) Free() []*trace.Step {
	steps := make([]*trace.Step, 0, len(w.waiting))
	for _, s := range w.waiting {
		if s.free() {
			steps = append(steps, &s.step)
		}
	}
	return steps
}

// TakeFree takes a step that Free listed, and with a fault fails it.
func (w *World) TakeFree(step *trace.Step, fault *trace.Failure) {
	if fault != nil {
		w.markProgress()
	}
	w.takeWith(slices.IndexFunc(w.waiting, func(s *waiting) bool { return &s.step == step }), fault)
}

// TakeUrgent takes a step that leaves no choice, as a deadline does, and reports whether there was one.
func (w *World) TakeUrgent() bool {
	for at := 0; at < len(w.waiting) && w.waiting[at].urgent; at++ {
		if w.waiting[at].possible() {
			w.takeWaiting(at)
			return true
		}
	}
	return false
}

// Unhold frees the oldest waiting step that the selector picks from some holds. It gives the
// step, or nil if none is waiting.
func (w *World) Unhold(selector trace.Selector, which func(*Rule) bool) *trace.Step {
	at := w.oldest(selector)
	if at < 0 {
		return nil
	}
	w.waiting[at].heldBy = slices.DeleteFunc(w.waiting[at].heldBy, which)
	return &w.waiting[at].step
}

// Idle moves the clock to a time, or to the first moment before it at which something happens.
func (w *World) Idle(until time.Duration) { w.passTime(until) }

// Settling gives a test for the moment at which a Settle that began now would return. Steps
// that only others' holds keep back are still to come. If the world has not settled, next is
// the time to ask again should nothing happen first. Only the latest such test is valid.
func (w *World) Settling(own func(*Rule) bool) func() (next time.Duration, settled bool) {
	w.bystander.reset()
	bound := now() + settleBound
	return func() (time.Duration, bool) {
		if slices.ContainsFunc(w.waiting, func(s *waiting) bool { return s.possible() && !slices.ContainsFunc(s.heldBy, own) }) {
			return bound, now() >= bound
		}
		return w.restsUntil(&w.bystander, bound)
	}
}
