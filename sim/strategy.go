package sim

import (
	"math/rand/v2"

	"github.com/csisim/csisim/sim/trace"
)

// Strategy decides which of the waiting steps, listed oldest first, is taken next.
type Strategy func(waiting []*trace.Step) int

// Choices is the one stream that every random decision of a run comes from.
type Choices struct {
	source *rand.Rand
}

// Seeded is the stream of a seed.
func Seeded(seed uint64) *Choices {
	return &Choices{source: rand.New(rand.NewPCG(seed, 0x6373_6973_696d))}
}

// Intn chooses a number from 0 to n-1.
func (c *Choices) Intn(n int) int {
	if n <= 1 {
		return 0
	}
	return int(c.source.Uint32() % uint32(n))
}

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
