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

func TestASearchTellsAPluginsCrashFromTheEndOfItsPod(t *testing.T) {
	script, err := scenarios.Load("lifecycle")
	require.NoError(t, err)
	subject := script.Subject()
	children := subject.Run(sim.Replay(perturb.Run{}.Choices(nil))).Expand().Children
	at := slices.IndexFunc(children, func(child perturb.Candidate) bool { return child.Kind == perturb.DeletePeerPod })
	require.GreaterOrEqual(t, at, 0)

	for kind, deregisters := range map[perturb.Kind]bool{perturb.CrashPeer: false, perturb.DeletePeerPod: true} {
		run := perturb.Run{List: []perturb.Perturbation{{Kind: kind, At: children[at].At}}}
		steps := subject.Run(sim.Replay(run.Choices(nil))).Trace
		crash := slices.IndexFunc(steps, func(step trace.Step) bool { return step.Kind == trace.Crash })
		require.Positive(t, crash)
		require.Equal(t, deregisters, slices.ContainsFunc(steps[crash:], func(step trace.Step) bool {
			return step.Object.Kind == names.CSINode && len(step.Changes) > 0
		}))
	}
}
