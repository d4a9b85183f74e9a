package search

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search/workload"
	"github.com/csisim/csisim/sim"
)

// Generated searches random workloads, a new one in each run. Themes narrows what they do:
// "basic" is claims and pods that come, move and go, and nodes that are replaced; the others are
// "resize", "snapshot", "clone", "capacity" and "failover". With none, half of the runs are basic.
func Generated(themes []string, options Options) (*Search, error) {
	for _, theme := range themes {
		if !slices.Contains(workload.Themes, theme) {
			return nil, fmt.Errorf("no theme %q; there are %s", theme, strings.Join(workload.Themes, ", "))
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(workload.Themes), func(theme string) bool { return len(themes) > 0 && !slices.Contains(themes, theme) })
	generate := func(choices *sim.Choices) []byte { return workload.Generate(choices, chosen...) }
	if e := options.Endpoint; e != nil {
		if len(themes) > 0 && !slices.Equal(chosen, []string{workload.Basic}) {
			return nil, errors.New("a driver on a socket gets only basic workloads; the suite has the others")
		}
		generate = func(choices *sim.Choices) []byte {
			return workload.GenerateForAny(choices, e.Nodes(), e.ControllerOnly())
		}
	}

	var mutex sync.Mutex
	parsed := map[string][]manifest.Object{}
	s := newSearch(options, func(choices *sim.Choices) cluster.Scenario {
		mutex.Lock()
		defer mutex.Unlock()
		generated, err := script.ParseGenerated("generated", generate(choices), parsed)
		if err != nil {
			panic(err) // The generator's tests rule this out.
		}
		return generated.Scenario
	})
	s.generated = true
	return s, nil
}
