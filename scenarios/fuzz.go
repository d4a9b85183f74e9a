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

// Fuzz is Explore for go test -fuzz, whose engine then decides the choices of each run. Without
// -fuzz it runs the saved failures and a few seeds.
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
	for seed := range uint64(8) {
		f.Add(seed, []byte(nil))
	}
	// The engine minimizes a failing input by running it again and again.
	name, messages := f.Name(), map[string]string{}
	f.Fuzz(func(t *testing.T, seed uint64, first []byte) {
		given := make([]uint32, len(first))
		for i, choice := range first {
			given[i] = uint32(choice)
		}
		choices := sim.Branch(given, seed)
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
