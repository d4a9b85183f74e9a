package schedule

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// realisticCodes are the errors that the network, an API server or a backend can cause at each kind of step.
var realisticCodes = map[trace.Kind][]string{
	trace.APIRequest: {"InternalError", "Timeout", "ServiceUnavailable", "TooManyRequests"},
	trace.APIReply:   {"InternalError", "Timeout"},
	trace.Watch:      {"Closed", "Expired"},
	trace.CSIRequest: {"Unavailable"},
	trace.CSIReply:   {"Unavailable"},
	trace.Pause:      {"Internal"},
}

func (r *toyRun) faultCount() (count int) {
	for _, n := range r.fired {
		count += n
	}
	return count
}

func TestFaultsAreRealisticFewAndEnd(t *testing.T) {
	kinds := map[string]int{}
	for seed := range uint64(400) {
		r := busy.search(t, Draw(sim.Seeded(seed), Mixed, true))
		maps.Copy(kinds, r.fired)
		require.LessOrEqual(t, r.faultCount(), 8, "seed %d", seed)
		require.Empty(t, r.unfinished, "seed %d", seed)
		for _, step := range r.Trace {
			switch {
			case step.Kind == trace.Freeze:
				require.Equal(t, busy.replicated, step.Process, "seed %d", seed)
			case step.Fault && step.Kind != trace.Crash && step.Detail != tracedata.Late:
				require.Contains(t, realisticCodes[step.Kind], step.Failure.Code, "seed %d: %s", seed, step.Selector())
			}
		}
	}
	assert.ElementsMatch(t, []string{
		"API error before commit", "API error after commit", "API reply slow",
		"watch closed", "watch expired", "watch lagging",
		"CSI request lost", "CSI reply lost", "CSI reply slow", "deadline passed while the handler went on", "backend error",
		"crash", "leader frozen", "write landed late", NodeLoss,
	}, slices.Collect(maps.Keys(kinds)))
}

func TestARunWithoutFaultsHasNone(t *testing.T) {
	for seed := range uint64(30) {
		r := busy.search(t, Draw(sim.Seeded(seed), Mixed, false))
		require.Empty(t, r.fired)
		require.False(t, slices.ContainsFunc(r.Trace, func(step trace.Step) bool { return step.Fault }))
	}
}

func TestNoNodeIsLostUnlessTheDriversAllowIt(t *testing.T) {
	choices := find(t, busy, true, func(r *toyRun) bool { return r.fired[NodeLoss] > 0 })
	fixedNodes := busy
	fixedNodes.canLoseNodes = false
	assert.NotContains(t, fixedNodes.search(t, Draw(sim.Replay(choices), Mixed, true)).fired, NodeLoss)
}

// find returns the choices of the first run of a search that has some property.
func find(t *testing.T, y toy, faults bool, wanted func(*toyRun) bool) []uint32 {
	for seed := range uint64(1000) {
		choices := sim.Seeded(seed)
		r := y.search(t, Draw(choices, Mixed, faults))
		if wanted(r) {
			return choices.Made()
		}
	}
	require.FailNow(t, "the search did not find the run")
	return nil
}
