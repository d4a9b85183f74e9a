package sidecar

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/featuregate"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim"
)

// ParseFlags reads a sidecar's arguments as its Deployment spells them. A flag that the
// simulation cannot honour is an error, because ignoring it would test something else.
func ParseFlags(set *pflag.FlagSet, arguments []string) error {
	// These say where things are and what is exported, which changes no behaviour.
	for _, name := range []string{"v", "csi-address", "http-endpoint", "metrics-address", "metrics-path", "logging-format"} {
		set.String(name, "", "")
	}
	set.Var(cliflag.NewMapStringBool(new(map[string]bool)), "feature-gates", "")
	defineElection(set)
	var known []string
	set.VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })

	spelled := make([]string, len(arguments))
	for i, argument := range arguments {
		spelled[i] = argument
		if !strings.HasPrefix(argument, "-") {
			continue
		}
		// Go's flag package, which the attacher uses, takes one dash or two.
		spelled[i] = "--" + strings.TrimLeft(argument, "-")
		if name, _, _ := strings.Cut(spelled[i], "="); set.Lookup(name[2:]) == nil {
			return fmt.Errorf("%s: csisim cannot honour %s%s", set.Name(), name, suggest.DidYouMean(name, known))
		}
	}
	set.SetOutput(io.Discard)
	if err := set.Parse(spelled); err != nil {
		return fmt.Errorf("%s: %w", set.Name(), err)
	}
	if set.NArg() > 0 {
		return fmt.Errorf("%s: unexpected argument %q", set.Name(), set.Arg(0))
	}
	if err := feature.DefaultFeatureGate.DeepCopy().SetFromMap(gatesIn(set)); err != nil {
		return fmt.Errorf("%s: %w", set.Name(), err)
	}
	for _, gate := range []string{"CrossNamespaceVolumeDataSource", "ReleaseLeaderElectionOnExit"} {
		if gatesIn(set)[gate] {
			return fmt.Errorf("%s: csisim cannot honour the feature gate %s", set.Name(), gate)
		}
	}
	if err := checkElection(set); err != nil {
		return fmt.Errorf("%s: %w", set.Name(), err)
	}
	if workers, err := set.GetInt("worker-threads"); err == nil && workers < 1 {
		return fmt.Errorf("%s: --worker-threads must be greater than zero", set.Name())
	}
	for _, name := range []string{"timeout", "retry-interval-start", "retry-interval-max", "reconcile-sync"} {
		if span, err := set.GetDuration(name); err == nil && span < time.Millisecond {
			return fmt.Errorf("%s: --%s must be at least 1ms", set.Name(), name)
		}
	}
	return nil
}

func gatesIn(set *pflag.FlagSet) map[string]bool {
	return *set.Lookup("feature-gates").Value.(*cliflag.MapStringBool).Map
}

// SetGates applies --feature-gates while the process lives. Gates are global, so for that
// long they hold for every sidecar that knows them.
func SetGates(p *sim.Process, set *pflag.FlagSet) {
	wanted, before := gatesIn(set), map[string]bool{}
	if len(wanted) == 0 {
		return
	}
	for gate := range wanted {
		before[gate] = feature.DefaultFeatureGate.Enabled(featuregate.Feature(gate))
	}
	Must(p, feature.DefaultMutableFeatureGate.SetFromMap(wanted), "Failed to set feature gates")
	context.AfterFunc(p.Context(), func() { _ = feature.DefaultMutableFeatureGate.SetFromMap(before) })
}
