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

// consult lets the strategy choose among the free steps.
func (w *World) takeByStrategy() {
	steps := w.Free()
	w.TakeFree(steps[w.config.Strategy(steps)], nil)
}
