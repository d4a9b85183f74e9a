package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// Fuzz is Explore for go test -fuzz. The fuzzing engine chooses the perturbations of each run, and adds to those that
// made the code under test do something new. Without -fuzz it runs the saved failures and a few fixed inputs.
func Fuzz(f *testing.F, scenario func(*Cluster), options ...Option) {
	f.Helper()
	s := search.OfFunc(internal(scenario), searchSettings(f, options).Options)
	if !rerunSaved(f, s) {
		return
	}
	if plain := s.Plain(); plain != nil {
		if err := plain.Unexercised(); err != nil {
			f.Fatal(err)
		}
	}
	for i := range byte(4) {
		f.Add(uint64(i), []byte(nil))
		f.Add(uint64(0), []byte{i})
	}
	// The engine minimizes a failing input by running it again and again.
	name, messages, paths := f.Name(), map[string]string{}, search.NewPaths(s)
	f.Fuzz(func(t *testing.T, seed uint64, path []byte) {
		choices := sim.Seeded(seed)
		if len(path) > search.LongestPath {
			return // That costs no run, and covers nothing, so the engine drops the input.
		} else if len(path) > 0 {
			choices = sim.Replay(paths.Choices(path))
		}
		outcome := s.Run(choices)
		if err := cmp.Or(outcome.BadInput, outcome.Undecided); err != nil {
			t.Fatal(err)
		}
		for _, finding := range outcome.Findings {
			if s.Strict || finding.Fails(false) && !slices.Contains(outcome.Expected, finding.Check) {
				if messages[finding.Group()] == "" {
					messages[finding.Group()] = saveFuzzed(s, name, choices.Made(), outcome, finding)
				}
				t.Fatal(messages[finding.Group()])
			}
		}
	})
}

// fuzzShrinkTime is below the ten seconds after which go test takes a fuzz function for hung.
const fuzzShrinkTime = 5 * time.Second

func saveFuzzed(s *search.Search, test string, choices []uint32, outcome search.Outcome, finding trace.Finding) string {
	ctx, cancel := context.WithTimeout(context.Background(), fuzzShrinkTime)
	defer cancel()
	shrunk, err := s.Reproduce(choices, finding, ctx.Done())
	if err != nil {
		shrunk, err = outcome.Unshrunk(finding)
	}
	saved := explore.Finding{Check: finding.Check, Bug: finding.Bug, Cause: finding.Cause, Script: shrunk.Script, Page: shrunk.Page}
	if err == nil {
		err = campaign.Save(&saved, savedFolder(test), output.Guard{})
	}
	if err != nil {
		return fmt.Sprintf("%s\nIt could not be saved: %v", finding, err)
	}
	return fmt.Sprintf("%s\n%sSaved as %s. To repeat it: %s", shrunk.Finding, shrunk.Steps, saved.File, goTest(test))
}
