package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/search/perturb"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// TestMain lets the test binary stand in for csisim, as a worker and as a campaign to signal.
func TestMain(m *testing.M) {
	fromScenario := subjectOf
	subjectOf = func(from source, config cluster.Config) (search.Subject, error) {
		if kind, ok := strings.CutPrefix(string(from.Data), "toy "); ok {
			return toy(kind), nil
		}
		return fromScenario(from, config)
	}
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		main()
	}
	os.Exit(m.Run())
}

// toy is the subject of a file that holds "toy KIND". It costs nothing to run.
type toy string

func (toy) LogPattern() string { return "" }
func (toy) Digest() string     { return "" }

func (t toy) References() [][]uint32 {
	if t == "deadly" || t == "fixed" {
		return [][]uint32{nil}
	}
	return nil
}

func (t toy) Run(choices *sim.Choices) (outcome search.Outcome) {
	if t == "deadly" && perturb.Read(choices) != nil {
		os.Exit(7)
	}
	throw := choices.Intn(1_000_000)
	switch {
	case t == "stalls":
		outcome.Undecided = errors.New("the world stalled")
	case t == "mistaken":
		outcome.BadInput = errors.New("stdin:3: no such process")
	case t == "fixed":
		outcome.Findings = []trace.Finding{{Check: "volume-leak", Blame: "driver", Cause: "forgot it"}}
	case throw%3 == 0:
		outcome.Findings = []trace.Finding{{Check: "double-delete", Blame: "provisioner", Bug: "deletes-twice"}}
	case throw%10 == 0 && (t == "leaks" || t == "patient" || t == "deaf"):
		outcome.Findings = []trace.Finding{{Check: "volume-leak", Blame: "driver", Cause: "forgot it", Message: "a volume leaked"}}
	}
	return outcome
}

func (t toy) Reproduce(choices []uint32, finding trace.Finding, stop <-chan struct{}) (search.Reproduction, error) {
	if finding.Bug == "" && (t == "patient" || t == "deaf") {
		fmt.Fprintln(os.Stderr, "shrinking")
		<-stop
		fmt.Fprintln(os.Stderr, "stopped")
		if t == "deaf" {
			select {}
		}
	}
	return search.Reproduction{Finding: finding, Script: fmt.Appendln(nil, choices)}, nil
}
