package sidecar

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/suggest"
)

// ParseFlags reads a sidecar's arguments as its Deployment spells them. A flag that the
// simulation cannot honour is an error, because ignoring it would test something else.
func ParseFlags(set *pflag.FlagSet, arguments []string) error {
	// These say where things are and what is exported, which changes no behaviour.
	for _, name := range []string{"v", "csi-address", "http-endpoint", "metrics-address", "metrics-path", "logging-format"} {
		set.String(name, "", "")
	}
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
