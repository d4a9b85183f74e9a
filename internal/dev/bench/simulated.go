package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const scenario = "lifecycle"

// simulation holds the ways to run the scenario. Each starts a cluster, and ends with every check.
type simulation struct {
	// searched is the plain run of a search, which keeps no logs. logged is that of csisim run.
	searched, logged func() error
}

func newSimulation() (simulation, error) {
	loaded, err := script.Load(scenario)
	if err != nil {
		return simulation{}, err
	}
	subject := search.OfScript(loaded, search.Options{})
	return simulation{
		searched: func() error {
			outcome := subject.Run(sim.Replay(nil))
			unknown := slices.ContainsFunc(outcome.Findings, func(f trace.Finding) bool { return f.Bug == "" })
			if unknown || outcome.Inapplicable != "" || len(outcome.Faults) > 0 {
				return fmt.Errorf("the plain run went wrong: %s %v %v", outcome.Inapplicable, outcome.Faults, outcome.Findings)
			}
			return errors.Join(outcome.BadInput, outcome.Undecided)
		},
		logged: func() error { return play(loaded.Scenario) },
	}, nil
}

func play(scenario func(*cluster.Cluster)) error {
	result := cluster.Play(cluster.Config{}, scenario)
	if len(result.Failures) > 0 {
		return errors.New(result.Failures[0])
	}
	return errors.Join(result.BadInput, result.Undecided)
}

// meanTime warms up with one call, and times the rest. A median would leave out the garbage collector.
func meanTime(ctx context.Context, count int, call func() error) (time.Duration, error) {
	if err := call(); err != nil {
		return 0, err
	}
	start := time.Now()
	for range count {
		if err := errors.Join(ctx.Err(), call()); err != nil {
			return 0, err
		}
	}
	return time.Since(start) / time.Duration(count), nil
}
