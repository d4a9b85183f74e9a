package sidecar

import (
	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"
)

// Upstream: none. A real sidecar is a program of its own, and sets the global feature gates from its flags. Here all
// sidecars share one program, so NewProgram gives each process its own values, and no gate's global value changes.
//
// Upstream's packages register their gates in the global set when they are imported, which csisim cannot prevent.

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
