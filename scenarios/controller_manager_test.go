package scenarios_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/search/perturb"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

func TestASearchTreatsTheControllerManagerAsOneProcess(t *testing.T) {
	script, err := scenarios.Parse("testdata/s", []byte("apply claim.yaml\n"))
	require.NoError(t, err)
	subject := script.Subject()
	var streams []*sim.Choices
	for i, child := range subject.Run(sim.Replay(perturb.Run{}.Choices(nil))).Expand().Children {
		if i%3 == 0 {
			streams = append(streams, sim.Replay(perturb.Run{List: []perturb.Perturbation{child.Perturbation}}.Choices(nil)), sim.Seeded(uint64(i)))
		}
	}
	crashes, shared := 0, 0
	for _, choices := range streams {
		steps := subject.Run(choices).Trace
		var crashed []string
		for i, step := range steps {
			if step.Kind == trace.Crash && names.RoleOf(step.Process).IsControllerManager() {
				crashed = append(crashed, step.Process)
			}
			// A process that has listed again may get an old event on its new watch.
			if step.Setup || len(crashed) > 0 || slices.ContainsFunc(steps[:i], func(s trace.Step) bool { return s.Kind == trace.Watch && s.Fault }) {
				continue
			}
			first := slices.IndexFunc(steps[:i], func(earlier trace.Step) bool { return perturb.SameEvent(&earlier, &step) })
			if first >= 0 {
				shared++
				require.False(t, slices.ContainsFunc(steps[first:i], func(s trace.Step) bool { return s.Kind == trace.APIRequest && s.Process != sim.User }),
					"a request came between %v and %v", steps[first], step)
			}
		}
		if len(crashed) > 0 {
			crashes++
			require.Subset(t, crashed, []string{"binder", "attach-detach", "pvc-protection", "pv-protection", "node-controller"})
		}
	}
	require.Positive(t, crashes)
	require.Positive(t, shared)
}
