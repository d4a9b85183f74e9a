package sidecar

import (
	"context"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/featuregate"

	"github.com/csisim/csisim/sim"
)

// Upstream: none. A real sidecar is a program of its own, and sets the global feature gates from its flags. Here all
// sidecars share one program, so each process needs its own values.
//
// Upstream's packages register their gates in the global set when they are imported, which csisim cannot prevent.
// This file changes nothing until a sidecar that has --feature-gates starts.

var (
	// refusedGates turn on code that cannot run in the simulation.
	refusedGates = []string{"CrossNamespaceVolumeDataSource", "ReleaseLeaderElectionOnExit"}
	// alwaysOff are the gates for which "false" is what the simulation does.
	alwaysOff = append([]string{"CSIVolumeGroupSnapshot"}, refusedGates...)
)

// GatesIn gives the value of --feature-gates, after ParseFlags.
func GatesIn(set *pflag.FlagSet) map[string]bool {
	return *set.Lookup("feature-gates").Value.(*cliflag.MapStringBool).Map
}

// processGates maps a *sim.Process to its map[featuregate.Feature]bool.
var processGates sync.Map

// gatesByProcess wraps the global feature gates, and answers for the calling process. So no gate's global value
// changes, and there is nothing to restore after a run.
type gatesByProcess struct{ featuregate.FeatureGate }

func (g gatesByProcess) Enabled(gate featuregate.Feature) bool {
	if own, ok := processGates.Load(sim.CurrentProcess()); ok {
		if enabled, set := own.(map[featuregate.Feature]bool)[gate]; set {
			return enabled
		}
	}
	return g.FeatureGate.Enabled(gate)
}

var installGates = sync.OnceFunc(func() { feature.DefaultFeatureGate = gatesByProcess{feature.DefaultFeatureGate} })

// setGates gives a process its own values of some gates.
func setGates(p *sim.Process, gates map[featuregate.Feature]bool) {
	if len(gates) == 0 {
		return
	}
	installGates()
	processGates.Store(p, gates)
	context.AfterFunc(p.Context(), func() { processGates.Delete(p) })
}
