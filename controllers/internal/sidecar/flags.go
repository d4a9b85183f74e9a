package sidecar

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/featuregate"

	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - csi-lib-utils/standardflags/flags.go: RegisterCommonFlags
//
// Differs on purpose: a flag that the simulation cannot honour is an error, and so are values that would make a run
// endless. Flags for addresses, metrics and log formats are accepted and ignored.

// maxWorkers bounds the goroutines that one flag can ask for.
const maxWorkers = 10_000

// ParseFlags adds the common flags to set, and parses a sidecar's arguments as they are written in its Deployment. A
// flag that the simulation cannot honour is an error, because ignoring it would test another configuration than the
// user's.
func ParseFlags(set *pflag.FlagSet, arguments []string) error {
	// These flags only set addresses and what is logged or exported.
	for _, name := range []string{"v", "csi-address", "http-endpoint", "metrics-address", "metrics-path", "logging-format"} {
		set.String(name, "", "")
		Ignore(set, name)
	}
	set.Var(cliflag.NewMapStringBool(new(map[string]bool)), "feature-gates", "")
	defineElection(set)
	defineThrottle(set)
	var known []string
	set.VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })

	normalised := make([]string, len(arguments))
	for i, argument := range arguments {
		normalised[i] = argument
		if !strings.HasPrefix(argument, "-") {
			continue
		}
		// Go's flag package, which the attacher uses, takes one dash or two.
		normalised[i] = "--" + strings.TrimLeft(argument, "-")
		if name, _, _ := strings.Cut(normalised[i], "="); set.Lookup(name[2:]) == nil {
			return fmt.Errorf("%s: csisim cannot honour %s%s", set.Name(), name, suggest.DidYouMean(name, known))
		}
	}
	set.SetOutput(io.Discard)
	if err := set.Parse(normalised); err != nil {
		return fmt.Errorf("%s: %w", set.Name(), err)
	}
	if set.NArg() > 0 {
		return fmt.Errorf("%s: unexpected argument %q", set.Name(), set.Arg(0))
	}
	if err := feature.DefaultMutableFeatureGate.DeepCopy().SetFromMap(GatesIn(set)); err != nil {
		return fmt.Errorf("%s: %w", set.Name(), err)
	}
	for _, gate := range refusedGates {
		if GatesIn(set)[gate] {
			return fmt.Errorf("%s: csisim cannot honour the feature gate %s", set.Name(), gate)
		}
	}
	if err := checkElection(set); err != nil {
		return fmt.Errorf("%s: %w", set.Name(), err)
	}
	if _, _, err := throttleIn(set); err != nil {
		return fmt.Errorf("%s: %w", set.Name(), err)
	}
	if workers, err := set.GetInt("worker-threads"); err == nil && workers < 1 {
		return fmt.Errorf("%s: --worker-threads must be greater than zero", set.Name())
	}
	for _, name := range []string{"worker-threads", "workers", "cloning-protection-threads", "capacity-threads"} {
		if flag := set.Lookup(name); flag != nil && tooManyWorkers(flag.Value.String()) {
			return fmt.Errorf("%s: --%s is over the limit of %d", set.Name(), name, maxWorkers)
		}
	}
	for _, name := range []string{"timeout", "retry-interval-start", "retry-interval-max", "reconcile-sync"} {
		if span, err := set.GetDuration(name); err == nil && span < time.Millisecond {
			return fmt.Errorf("%s: --%s must be at least 1ms", set.Name(), name)
		}
	}
	return nil
}

func tooManyWorkers(count string) bool {
	n, err := strconv.Atoi(count)
	return err != nil || n > maxWorkers
}

// ignoredKey annotates a flag that is accepted and has no effect.
const ignoredKey = "ignored"

// Ignore marks a flag that the simulation accepts and does not read.
func Ignore(set *pflag.FlagSet, name string) {
	set.Lookup(name).Annotations = map[string][]string{ignoredKey: nil}
}

// Program is a sidecar whose arguments have been parsed.
type Program struct {
	Main func(*sim.Process)
	// Ignored lists the arguments that have no effect in the simulation.
	Ignored []string
}

// NewProgram makes a Program from a sidecar's parsed flags and its main function. gates are the feature gates that
// its code reads. Any other gate is listed as ignored, unless it is set to what the simulation does anyway.
func NewProgram(set *pflag.FlagSet, run func(*sim.Process), gates ...featuregate.Feature) Program {
	var ignored []string
	set.Visit(func(flag *pflag.Flag) {
		if _, marked := flag.Annotations[ignoredKey]; marked {
			ignored = append(ignored, "--"+flag.Name)
		}
	})
	honoured := map[featuregate.Feature]bool{}
	for _, name := range slices.Sorted(maps.Keys(GatesIn(set))) {
		gate, enabled := featuregate.Feature(name), GatesIn(set)[name]
		switch {
		case slices.Contains(gates, gate):
			honoured[gate] = enabled
		case enabled || !slices.Contains(alwaysOff, name):
			ignored = append(ignored, fmt.Sprintf("--feature-gates=%s=%t", name, enabled))
		}
	}
	return Program{Ignored: ignored, Main: func(p *sim.Process) {
		p.SetFeatureGates(honoured)
		throttle(p, set)
		run(p)
	}}
}
