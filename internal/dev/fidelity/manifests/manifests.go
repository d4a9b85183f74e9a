// Package manifests gives bare manifests to the simulator and to a real control plane with the same nodes, drivers and
// classes, and compares where their claims and pods end up.
package manifests

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

// Config says what to compare, with which programs, and where to print differences.
type Config struct {
	// Inputs are files and folders, each as for csisim run.
	Inputs []string
	// Planes is how many control planes share the inputs.
	Planes   int
	Sidecars plane.Sidecars
	Kubelet  plane.Kubelet
	Out      io.Writer
}

var known = []compare.Known{{
	Reason: "a pod is placed and its claims are bound, but it starts only in the simulator, which lets it do without a Secret or ConfigMap",
	Path:   `^pod/`, Real: `^(` + lacksConfiguration + `(; )?)+$`, Simulated: `^((Running|Succeeded)(; )?)+$`,
}}

// Run compares each input. It uses first, and starts the other planes itself.
func Run(first *plane.Plane, config Config) (*compare.Tally, error) {
	tally := &compare.Tally{Subject: "Manifests", Known: known}
	queue := make(chan string, len(config.Inputs))
	for _, input := range config.Inputs {
		queue <- input
	}
	close(queue)
	// The mutex guards the tally and the output. It also keeps simulated runs apart, which cannot overlap.
	var mutex sync.Mutex
	work := func(real *plane.Plane) error {
		for input := range queue {
			mutex.Lock()
			run, err := simulate(input)
			mutex.Unlock()
			if err != nil {
				return err
			}
			name := strings.TrimSuffix(filepath.Base(input), filepath.Ext(input))
			facts, err := playOnReal(real, config, filepath.Join("manifests", name), run)
			if err != nil {
				return fmt.Errorf("%s: %w", input, err)
			}
			mutex.Lock()
			_, _ = fmt.Fprintf(config.Out, "%s: %s\n%s", input, sumUp(facts), tally.Count(input, compare.Differences(facts, run.facts)))
			mutex.Unlock()
		}
		return nil
	}
	errs := make([]error, min(config.Planes, len(config.Inputs)))
	var workers sync.WaitGroup
	for i := range errs {
		workers.Go(func() {
			if i == 0 {
				errs[i] = work(first)
				return
			}
			var another *plane.Plane
			if another, errs[i] = first.StartAnother(fmt.Sprint("manifests-plane-", i+1)); errs[i] == nil {
				errs[i] = errors.Join(work(another), another.Stop())
			}
		})
	}
	workers.Wait()
	return tally, errors.Join(errs...)
}
