package sidecar

import (
	"testing"

	"github.com/kubernetes-csi/external-attacher/v4/pkg/features"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/util/feature"

	"github.com/csisim/csisim/sim"
)

func TestAGateHoldsForEachReplicaAndNobodyElse(t *testing.T) {
	const gate = features.MutableCSINodeAllocatableCount
	set := pflag.NewFlagSet("test", pflag.ContinueOnError)
	require.NoError(t, ParseFlags(set, []string{"--feature-gates=" + string(gate) + "=true"}))
	ask, answer := make(map[string]chan struct{}), make(map[string]bool)
	answering := func(p *sim.Process) {
		select {
		case <-ask[p.Name()]:
			answer[p.Name()] = feature.DefaultFeatureGate.Enabled(gate)
		case <-p.Context().Done():
		}
	}
	gated := NewProgram(set, answering, gate).Main

	sim.Run(sim.Config{}, func(w *sim.World) {
		for name, main := range map[string]func(*sim.Process){"replica-1": gated, "replica-2": gated, "other": answering} {
			ask[name] = make(chan struct{})
			w.Add(name, main)
			w.Start(name)
		}
		w.Crash("replica-1")
		for _, name := range []string{"replica-2", "other"} {
			close(ask[name])
			w.Advance(1)
		}
	})
	assert.Equal(t, map[string]bool{"replica-2": true, "other": false}, answer)
	assert.False(t, feature.DefaultFeatureGate.Enabled(gate), "nothing is left for the next run")
}

func TestAnUnsupportedVersionIsBadInput(t *testing.T) {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("attacher", func(p *sim.Process) { Field[Queue](p, &struct{ renamed Queue }{}, "vaQueue") })
		w.Start("attacher")
		w.Settle()
		t.Error("the run went on")
	})
	assert.ErrorContains(t, result.BadInput, "attacher: csisim does not support this version of the sidecar")
	assert.NoError(t, result.Undecided)
}
