package schedule

import (
	"math"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Order is a way of choosing among the free steps.
type Order int

// The orders.
const (
	// Mixed draws one of the other orders for each run.
	Mixed Order = iota
	// Uniform takes any free step with equal probability. It finds races between steps that are close together.
	Uniform
	// Priorities lets one stream of steps run far ahead of the others.
	Priorities
	// Starvation keeps one stream of steps far behind the others.
	Starvation
	// PartialOrder lets any step wait for long, and takes the others in a random order.
	PartialOrder
	oldestFirst
)

// mixedOrders is what Mixed draws from. The weights come from BenchmarkKnownBugs.
var mixedOrders = []Order{
	oldestFirst, Uniform, Priorities, Priorities, Priorities,
	Starvation, Starvation, Starvation, Starvation, Starvation,
}

// picker chooses one of the free steps. It reports lastResort if it takes the step only because there is no other
// kind left. That is a good moment for the user to act, since the step is then still pending.
type picker func(free []*trace.Step) (index int, reluctant bool)

func (o Order) picker(choices *sim.Choices) picker {
	switch o {
	case Mixed:
		return draw(choices, mixedOrders...).picker(choices)
	case Uniform:
		return func(free []*trace.Step) (int, bool) { return choices.Intn(len(free)), false }
	case Priorities:
		return priorities(choices)
	case Starvation:
		return starvation(choices)
	case PartialOrder:
		return partialOrder(choices)
	default:
		return func([]*trace.Step) (int, bool) { return 0, false }
	}
}

func draw[T any](choices *sim.Choices, from ...T) T { return from[choices.Intn(len(from))] }

// stream identifies steps that can be slow together while all others are fast: the events of one watch, or one
// process's calls with one verb on one kind.
type stream struct{ process, verb, kind string }

func streamOf(step *trace.Step) stream { return stream{step.Process, step.Verb, step.Object.Kind} }

// priorities is probabilistic concurrency testing (PCT), with streams in the place of threads. Each stream gets a
// random priority, and the highest goes first. Now and then that stream is demoted below all the others.
func priorities(choices *sim.Choices) picker {
	rank, lowest := map[stream]int{}, 0
	odds := draw(choices, 8, 20, 50)
	return func(free []*trace.Step) (int, bool) {
		for demoted := false; ; demoted = true {
			best, top := 0, math.MinInt
			for i, step := range free {
				priority, known := rank[streamOf(step)]
				if !known {
					priority = 1 + choices.Intn(1000)
					rank[streamOf(step)] = priority
				}
				if priority > top {
					best, top = i, priority
				}
			}
			if demoted || !choices.OneIn(odds) {
				return best, top < 0
			}
			lowest--
			rank[streamOf(free[best])] = lowest
		}
	}
}

// partialOrder is partial-order sampling (POS). Each step gets a random priority, and the highest goes first. The
// steps that conflict with it then get new ones.
func partialOrder(choices *sim.Choices) picker {
	rank := map[*trace.Step]int{}
	return func(free []*trace.Step) (int, bool) {
		best := 0
		for i, step := range free {
			if rank[step] == 0 {
				rank[step] = 1 + choices.Intn(1000)
			}
			if rank[step] > rank[free[best]] {
				best = i
			}
		}
		for _, step := range free {
			if conflicting(step, free[best]) {
				delete(rank, step)
			}
		}
		return best, false
	}
}

// starvation now and then skips a stream for a number of steps. Of the other steps it takes a random one or, in some
// runs, the oldest.
func starvation(choices *sim.Choices) picker {
	until, taken := map[stream]int{}, 0
	odds := draw(choices, 6, 20, 60)
	shuffled := !choices.OneIn(4)
	called := map[tracedata.Selector]bool{}
	starveFor := func(step *trace.Step) int {
		// Calls to a driver are few and often part of a race, so they are starved more often, and retries most of
		// all.
		if step.Kind == trace.CSIRequest && step.Object.Name != "" {
			repeated := called[step.Selector()]
			called[step.Selector()] = true
			if repeated {
				return draw(choices, 0, 1000, 1000)
			}
			return draw(choices, 0, 0, 0, 0, 0, 0, 20, 1000)
		}
		if choices.OneIn(odds) {
			return draw(choices, 10, 40, 1000, 1000)
		}
		return 0
	}
	return func(free []*trace.Step) (int, bool) {
		taken++
		first := 0
		if shuffled {
			first = choices.Intn(len(free))
		}
		for i := range free {
			i = (first + i) % len(free)
			step := free[i]
			if _, starved := until[streamOf(step)]; !starved {
				until[streamOf(step)] = taken + starveFor(step)
			}
			if until[streamOf(step)] > taken {
				continue
			}
			delete(until, streamOf(step))
			// A starved request is most likely to expose a bug right after one that it conflicts with, so that
			// usually ends its starvation.
			for _, starvedStep := range free {
				if until[streamOf(starvedStep)] > taken && conflicting(starvedStep, step) && !choices.OneIn(3) {
					until[streamOf(starvedStep)] = 0
				}
			}
			return i, false
		}
		// Only starved steps are left. Usually the youngest is taken, so that the oldest waits for a very long time.
		chosen := len(free) - 1
		if choices.OneIn(8) {
			chosen = choices.Intn(len(free))
		}
		if !choices.OneIn(3) {
			delete(until, streamOf(free[chosen]))
		}
		return chosen, true
	}
}

// conflicting reports whether two steps are requests whose order may decide their outcome: two calls to one driver
// process, or two API requests for one object.
func conflicting(a, b *trace.Step) bool {
	return a.Kind == b.Kind &&
		(a.Kind == trace.CSIRequest && a.Peer == b.Peer || a.Kind == trace.APIRequest && a.Object == b.Object)
}
