package campaign

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/search/perturb"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// subsets is a subject whose perturbations are the numbers from 2 to last, so that its systematic runs are their
// subsets. The set {3, 7} has a finding.
type subsets struct {
	toy
	last perturb.StepID
	// edit, if set, changes the outcome of a systematic run.
	edit func(set []perturb.StepID, outcome *search.Outcome)

	mu   sync.Mutex
	made map[string]bool
}

func (s *subsets) References() [][]uint32 { return [][]uint32{nil} }

func (s *subsets) Run(choices *sim.Choices) (outcome search.Outcome) {
	run := perturb.Read(choices)
	if run == nil || run.Shuffle != 0 {
		return outcome
	}
	var set []perturb.StepID
	for _, p := range run.List {
		set = append(set, p.At)
	}
	slices.Sort(set)
	s.mu.Lock()
	s.made[fmt.Sprint(set)] = true
	s.mu.Unlock()
	if slices.Equal(set, []perturb.StepID{3, 7}) {
		outcome.Findings = []trace.Finding{leak}
	}
	outcome.Expand = func() perturb.Expansion {
		expansion := perturb.Expansion{Signature: hash(fmt.Sprint(set))}
		for at := perturb.StepID(2); at <= s.last; at++ {
			if !slices.Contains(set, at) {
				child := perturb.Candidate{Perturbation: perturb.Perturbation{At: at}, Class: uint64(at), Cost: int(at % 3)}
				expansion.Children, expansion.Races = append(expansion.Children, child), append(expansion.Races, child)
			}
		}
		return expansion
	}
	if s.edit != nil {
		s.edit(set, &outcome)
	}
	return outcome
}

func subsetsOf(count int) *subsets {
	return &subsets{last: perturb.StepID(count + 1), made: map[string]bool{}}
}

func TestExhaustTriesEachCombinationOnce(t *testing.T) {
	subject := subsetsOf(10)
	report := mustRun(t, Campaign{Subject: subject, Exhaust: 2})
	assert.Equal(t, []explore.Depth{{Depth: 1, Tried: 10, Total: 10, Exact: true}, {Depth: 2, Tried: 45, Total: 45, Exact: true}}, report.Systematic)
	assert.Equal(t, 1+10+45, report.Runs)
	assert.Len(t, subject.made, report.Runs)
	assert.Greater(t, byCheck(t, report, leak.Check).FirstRun, 1+10, "depth 1 comes first")

	shallow := mustRun(t, Campaign{Subject: subsetsOf(10), Exhaust: 1})
	assert.Regexp(t, `Systematic runs: depth 1, 10 of 10\n(?s:.*)PASS: 11 runs.*; covers every run with up to 1 perturbation\n$`, text(t, shallow))
	var written strings.Builder
	require.NoError(t, shallow.WriteJSON(&written))
	var read struct{ Systematic json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(written.String()), &read))
	assert.JSONEq(t, `[{"depth": 1, "tried": 10, "total": 10, "exact": true}]`, string(read.Systematic))
}

func TestAPassClaimsOnlyWhatWasTried(t *testing.T) {
	partial := subsetsOf(4)
	partial.edit = func(_ []perturb.StepID, outcome *search.Outcome) {
		whole := outcome.Expand()
		whole.Partial = true
		outcome.Expand = func() perturb.Expansion { return whole }
	}
	missing := subsetsOf(4)
	missing.edit = func(set []perturb.StepID, outcome *search.Outcome) { outcome.Missed = slices.Contains(set, 3) }
	for name, test := range map[string]struct {
		campaign Campaign
		says     string
	}{
		"random only":     {Campaign{Subject: always(search.Outcome{}), Runs: 5}, `PASS.*covers only a sample of runs`},
		"the reference":   {Campaign{Subject: subsetsOf(40), Runs: 1}, `PASS.*covers 0 of 40 runs with 1 perturbation`},
		"no faults":       {Campaign{Subject: always(search.Outcome{Coverage: explore.Coverage{NoFaults: true}}), Runs: 5}, `runs, without faults\n`},
		"a short search":  {Campaign{Subject: subsetsOf(40), Runs: 5}, `PASS.*covers 2 of 40 runs with 1 perturbation`},
		"cut short":       {Campaign{Subject: subsetsOf(4), Exhaust: 2, Runs: 7}, `depth 2, 2 of 6\n\nDepth 2 is not complete.\nUNDECIDED`},
		"too long a run":  {Campaign{Subject: partial, Exhaust: 1}, `4 of at least 4\n\nDepth 1 is not complete.\nUNDECIDED`},
		"a step not seen": {Campaign{Subject: missing, Exhaust: 1}, `3 of 4\n\nIn 1 systematic run, the step to perturb never came.*\nDepth 1 is not`},
	} {
		assert.Regexp(t, test.says, text(t, mustRun(t, test.campaign)), name)
	}
	_, err := Campaign{Subject: always(search.Outcome{}), Exhaust: 1}.Run(t.Context())
	assert.ErrorContains(t, err, "fixed workload")
}

func TestARunThatDidNothingNewIsNotExpanded(t *testing.T) {
	subject := subsetsOf(5)
	subject.edit = func(set []perturb.StepID, outcome *search.Outcome) {
		same := outcome.Expand()
		same.Signature = uint64(min(len(set), 1))
		outcome.Expand = func() perturb.Expansion { return same }
	}
	assert.Equal(t, 4, mustRun(t, Campaign{Subject: subject, Exhaust: 2}).Systematic[1].Total)
}

func TestNeitherJobsNorShardsChangeTheSystematicRuns(t *testing.T) {
	for _, c := range []Campaign{{Runs: 3000}, {Exhaust: 2}} {
		alone := subsetsOf(30)
		c.Subject, c.Seed = alone, 4
		whole := mustRun(t, c)
		require.Equal(t, 1, byCheck(t, whole, leak.Check).Count)

		synctest.Test(t, func(t *testing.T) {
			uneven, parallel := subsetsOf(30), c
			uneven.edit = func([]perturb.StepID, *search.Outcome) { time.Sleep(rand.N(time.Second)) }
			parallel.Spawn, parallel.Jobs = serving(uneven), 7
			assert.Equal(t, whole, mustRun(t, parallel))
		})

		var reports []*explore.Report
		for index := range 3 {
			c.Subject, c.Shard = subsetsOf(30), explore.Shard{Index: index, Of: 3}
			reports = append(reports, mustRun(t, c))
			assert.NotContains(t, text(t, reports[index]), "not complete")
		}
		merged, err := Merge(reports...)
		require.NoError(t, err)
		assert.Equal(t, whole.Runs, merged.Runs)
		assert.Equal(t, whole.Systematic, merged.Systematic)
		assert.Equal(t, whole.Findings, merged.Findings)
	}
}

func TestSeedsDoNotAddUpToACompleteDepth(t *testing.T) {
	first := mustRun(t, Campaign{Subject: subsetsOf(4), Seed: 1, Runs: 5})
	second := mustRun(t, Campaign{Subject: subsetsOf(4), Seed: 2, Runs: 5})
	merged, err := Merge(first, second)
	require.NoError(t, err)
	assert.Equal(t, explore.Depth{Depth: 1, Tried: 2, Total: 4, Exact: true}, merged.Systematic[0])
}

func TestProgressEstimatesTheNextDepth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subject := subsetsOf(10)
		subject.edit = func([]perturb.StepID, *search.Outcome) { time.Sleep(time.Second) }
		var totals []string
		mustRun(t, Campaign{Subject: subject, Exhaust: 2, Progress: func(p Progress) { totals = append(totals, fmt.Sprint(p.Total, p.Estimated)) }})
		totals = slices.Compact(totals)
		// The first estimate counts each pair in both orders, because it cannot know yet that they are the same.
		assert.Equal(t, []string{"0 true", "101 true"}, totals[:2])
		assert.Equal(t, "56 false", totals[len(totals)-1])
	})
}

func TestADepthThatCannotFitIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subject := subsetsOf(400)
		subject.edit = func([]perturb.StepID, *search.Outcome) { time.Sleep(time.Second) }
		report, err := Campaign{Subject: subject, Exhaust: 3}.Run(t.Context())
		assert.ErrorContains(t, err, "depth 3 would have more than 20 million runs")
		assert.Less(t, report.Runs, 10)
	})
}
