package schedule

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// tally counts the outcomes of an order over some seeds, without faults.
func tally[T comparable](t *testing.T, y toy, order Order, seeds uint64, outcome func(*toyRun) T) map[T]int {
	counts := map[T]int{}
	for seed := range seeds {
		counts[outcome(y.search(t, Draw(sim.Seeded(seed), order, false)))]++
	}
	return counts
}

func TestThePlainRunTakesTheOldestStepAndLetsTheUserActWhenNoneIsFree(t *testing.T) {
	y := toy{processes: []process{writer("a", 2), writer("b", 2)}, actions: []string{"apply configmap/u"}}
	assert.Equal(t, []string{"a1", "b1", "a2", "b2", "u"}, y.search(t, Plain()).created())
}

func TestTheSameChoicesGiveTheSameRun(t *testing.T) {
	for _, order := range []Order{Mixed, Uniform, Priorities, Starvation} {
		distinct := map[string]bool{}
		for seed := range uint64(6) {
			choices := sim.Seeded(seed)
			steps := busy.search(t, Draw(choices, order, true)).steps()
			require.Equal(t, steps, busy.search(t, Draw(sim.Seeded(seed), order, true)).steps())
			require.Equal(t, steps, busy.search(t, Draw(sim.Replay(choices.Made()), order, true)).steps())
			distinct[strings.Join(steps, "\n")] = true
		}
		assert.Greater(t, len(distinct), 3, "order %d: different seeds give different runs", order)
	}
}

func TestUniformReachesEveryInterleavingOfAShortRace(t *testing.T) {
	y := toy{processes: []process{writer("a", 2), writer("b", 2)}}
	reached := tally(t, y, Uniform, 60, func(r *toyRun) string { return strings.Join(r.created(), " ") })
	assert.ElementsMatch(t, []string{
		"a1 a2 b1 b2", "a1 b1 a2 b2", "a1 b1 b2 a2", "b1 a1 a2 b2", "b1 a1 b2 a2", "b1 b2 a1 a2",
	}, slices.Collect(maps.Keys(reached)))
}

func TestPrioritiesLetOneProcessRunFarAhead(t *testing.T) {
	y := toy{processes: []process{writer("a", 8), writer("b", 8)}}
	// blocks shortens "a1 a2 b1 a3" to "aba".
	blocks := func(r *toyRun) string {
		var writers []string
		for _, name := range r.created() {
			writers = append(writers, name[:1])
		}
		return strings.Join(slices.Compact(writers), "")
	}
	// A third block needs a demotion.
	assert.Subset(t, slices.Collect(maps.Keys(tally(t, y, Priorities, 60, blocks))), []string{"ab", "ba", "aba", "bab"})
	uniform := tally(t, y, Uniform, 60, blocks)
	assert.Zero(t, uniform["ab"]+uniform["ba"], "a uniform order does not get there")
}

func TestStarvationDeliversALateRequestJustAfterAConflictingOne(t *testing.T) {
	slow := process{"slow", func(p *sim.Process) { _ = get(p, "fast7") }}
	y := toy{processes: []process{writer("fast", 10), slow}}
	writesBeforeTheGet := func(r *toyRun) (writes int) {
		for _, step := range r.Trace {
			if step.Verb == "get" {
				break
			}
			writes += len(step.Changes)
		}
		return writes
	}
	starved := tally(t, y, Starvation, 300, writesBeforeTheGet)
	assert.Positive(t, starved[10], "a request waits until nothing else is left")
	assert.Greater(t, starved[7], starved[6]+starved[8]+starved[9], "%v", starved)
	assert.Zero(t, tally(t, y, Uniform, 60, writesBeforeTheGet)[7], "a uniform order does not get there")
}

func TestTheUserActsAtEveryPointOfACall(t *testing.T) {
	y := toy{processes: []process{driverProcess, caller(1)}, actions: []string{"apply configmap/u"}}
	reached := tally(t, y, Mixed, 60, func(r *toyRun) trace.Kind { return r.Trace[r.Actions[0].From-1].Kind })
	assert.ElementsMatch(t, []trace.Kind{trace.Start, trace.CSIRequest, trace.Pause, trace.CSIReply},
		slices.Collect(maps.Keys(reached)))
}
