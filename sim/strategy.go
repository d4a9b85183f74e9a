package sim

import (
	"github.com/csisim/csisim/sim/trace"
)

// Strategy decides which of the waiting steps, listed oldest first, is taken next.
type Strategy func(waiting []*trace.Step) int

// Random takes any waiting step with equal chance.
func Random(choices *Choices) Strategy {
	return func(waiting []*trace.Step) int { return choices.Intn(len(waiting)) }
}

// consult lets the strategy choose among the free steps, of which first is the oldest.
func (w *World) consult(first int) {
	var steps []*trace.Step
	var places []int
	for at := first; at < len(w.waiting); at++ {
		if s := w.waiting[at]; s.free() {
			steps, places = append(steps, &s.step), append(places, at)
		}
	}
	w.takeWaiting(places[w.config.Strategy(steps)])
}
