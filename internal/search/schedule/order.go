package schedule

import (
	"math"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Order is a way of choosing among the free steps.
type Order int

// The orders. Mixed draws one of the others for each run.
const (
	Mixed Order = iota
	Uniform
	Priorities
	Starvation
	oldestFirst
)

// mixture is what Mixed draws from. The weights come from BenchmarkKnownBugs.
var mixture = []Order{oldestFirst, Uniform, Priorities, Priorities, Priorities, Starvation, Starvation, Starvation, Starvation, Starvation}

// picker chooses a step. It is reluctant if it would have kept the step back, had there been another.
type picker func(free []*trace.Step) (index int, reluctant bool)

func (o Order) picker(choices *sim.Choices) picker {
	switch o {
	case Mixed:
		return draw(choices, mixture...).picker(choices)
	case Uniform:
		return func(free []*trace.Step) (int, bool) { return choices.Intn(len(free)), false }
	case Priorities:
		return priorities(choices)
	case Starvation:
		return starvation(choices)
	default:
		return func([]*trace.Step) (int, bool) { return 0, false }
	}
}

func draw[T any](choices *sim.Choices, from ...T) T { return from[choices.Intn(len(from))] }

// stream is a line of steps that can be slow while the rest are not: one watch, or a process's
// calls of one sort.
type stream struct{ process, verb, kind string }

func streamOf(step *trace.Step) stream { return stream{step.Process, step.Verb, step.Object.Kind} }

// priorities is PCT: the stream with the highest random priority goes first, and now and then it
// drops below all the others.
func priorities(choices *sim.Choices) picker {
	rank, lowest := map[stream]int{}, 0
	rarity := draw(choices, 8, 20, 50)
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
			if demoted || !choices.OneIn(rarity) {
				return best, top < 0
			}
			lowest--
			rank[streamOf(free[best])] = lowest
		}
	}
}

// starvation now and then leaves a stream out for a span of steps. Of the others it takes the
// oldest step or, in some runs, any.
func starvation(choices *sim.Choices) picker {
	until, taken := map[stream]int{}, 0
	rarity := draw(choices, 6, 20, 60)
	shuffled := !choices.OneIn(4)
	called := map[trace.Selector]bool{}
	span := func(step *trace.Step) int {
		// Calls to a driver are few and often at the heart of a race, the repeated ones most of all.
		if step.Kind == trace.CSIRequest && step.Object.Name != "" {
			repeated := called[step.Selector()]
			called[step.Selector()] = true
			if repeated {
				return draw(choices, 0, 1000, 1000)
			}
			return draw(choices, 0, 0, 0, 0, 0, 0, 20, 1000)
		}
		if choices.OneIn(rarity) {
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
				until[streamOf(step)] = taken + span(step)
			}
			if until[streamOf(step)] > taken {
				continue
			}
			delete(until, streamOf(step))
			// A late call does most harm just after a rival.
			for _, late := range free {
				if until[streamOf(late)] > taken && rivals(late, step) && !choices.OneIn(3) {
					until[streamOf(late)] = 0
				}
			}
			return i, false
		}
		// Only starved steps are left. Mostly the youngest goes, so that the oldest waits really long.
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

// rivals are two requests whose order may decide what they do.
func rivals(a, b *trace.Step) bool {
	return a.Kind == b.Kind && (a.Kind == trace.CSIRequest && a.Peer == b.Peer || a.Kind == trace.APIRequest && a.Object == b.Object)
}
