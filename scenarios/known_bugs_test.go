package scenarios_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

type knownBug struct {
	name, input string
	within      int
	options     []scenarios.Option
}

var knownBugs = []knownBug{
	{"attacher-stale-finalizer-patch", "lifecycle", 20, nil},
	{"double-delete-volume", "testdata/claim.yaml", 20, nil},
	{"leak-timeout-restart", "testdata/claim.yaml", 400, nil},
	{"leak-recreate-after-delete", "testdata/claim.yaml", 1000, []scenarios.Option{scenarios.NoFaults()}},
}

// only hides the other bugs, so that they are not shrunk too.
type only struct {
	search.Subject
	bug string
}

func (o only) Run(choices *sim.Choices) search.Outcome {
	outcome := o.Subject.Run(choices)
	outcome.Findings = slices.DeleteFunc(outcome.Findings, func(f trace.Finding) bool { return f.Bug != o.bug })
	return outcome
}

func (bug knownBug) search(t testing.TB, c campaign.Campaign, options ...scenarios.Option) *explore.Report {
	script, err := scenarios.Load(bug.input)
	require.NoError(t, err)
	c.Subject = only{script.Subject(append(options, bug.options...)...), bug.name}
	report, err := c.Run(t.Context())
	require.NoError(t, err)
	require.Zero(t, report.Diverged)
	return report
}

// first searches up to the first run that has the bug, and shrinks that.
func (bug knownBug) first(t testing.TB, seed uint64) []explore.Finding {
	return bug.search(t, campaign.Campaign{Seed: seed, Runs: bug.within, Strict: true, StopWhen: func(trace.Finding) bool { return true }}).Findings
}

func TestKnownBugsAreFoundShrunkAndReplayed(t *testing.T) {
	for _, bug := range knownBugs {
		if testing.Short() && bug.within > 20 {
			continue
		}
		t.Run(bug.name, func(t *testing.T) {
			found := bug.first(t, 1)
			if bug.input == "lifecycle" && attacherVersion(t) != "v4.11.0" {
				require.Empty(t, found)
				return
			}
			require.Len(t, found, 1)
			require.Empty(t, found[0].Problem)
			assert.LessOrEqual(t, found[0].Commands, 15, "%s", found[0].Script)

			saved, err := scenarios.Parse("saved.txtar", found[0].Script)
			require.NoError(t, err)
			result := scenarios.Run(t, saved.Scenario)
			assert.True(t, slices.ContainsFunc(result.Findings, func(f trace.Finding) bool { return f.Bug == bug.name }), "%s", found[0].Script)
			assert.False(t, scenarios.Play(saved.Scenario, scenarios.Strict()).Passed())
		})
	}
}

// BenchmarkKnownBugs reports, over ten starting seeds, how soon each bug is found and how short its script gets.
func BenchmarkKnownBugs(b *testing.B) {
	for _, bug := range knownBugs {
		b.Run(bug.name, func(b *testing.B) {
			var runs, commands []int
			for seed := range uint64(10) {
				for _, found := range bug.first(b, seed+101) {
					require.Empty(b, found.Problem)
					runs, commands = append(runs, found.FirstRun), append(commands, found.Commands)
				}
			}
			b.ReportMetric(float64(len(runs)), "seeds-of-10")
			if len(runs) > 0 {
				slices.Sort(runs)
				b.ReportMetric(float64(runs[len(runs)/2]), "median-run")
				b.ReportMetric(float64(slices.Max(runs)), "last-run")
				b.ReportMetric(float64(slices.Max(commands)), "most-commands")
			}
		})
	}
}

// BenchmarkStrategies reports how many of 500 random runs have each bug, for each order.
func BenchmarkStrategies(b *testing.B) {
	for _, bug := range knownBugs {
		for _, strategy := range []struct {
			name  string
			order schedule.Order
		}{
			{"uniform", schedule.Uniform}, {"priorities", schedule.Priorities}, {"starvation", schedule.Starvation},
			{"partial-order", schedule.PartialOrder}, {"mixed", schedule.Mixed},
		} {
			b.Run(bug.name+"/"+strategy.name, func(b *testing.B) {
				script, err := scenarios.Load(bug.input)
				require.NoError(b, err)
				subject, hits := only{script.Subject(append(bug.options, scenarios.OnlyOrder(strategy.order))...), bug.name}, 0
				for seed := range uint64(500) {
					hits += min(1, len(subject.Run(sim.Seeded(seed)).Findings))
				}
				b.ReportMetric(float64(hits), "hits")
			})
		}
	}
}

func BenchmarkExplore(b *testing.B) {
	lifecycle, err := scenarios.Load("lifecycle")
	require.NoError(b, err)
	for name, subject := range map[string]search.Subject{"lifecycle": lifecycle.Subject(), "generated": generated(b, "basic")} {
		b.Run(name, func(b *testing.B) {
			var runs, steps uint64
			for ; b.Loop(); runs++ {
				steps += uint64(len(subject.Run(sim.Seeded(runs)).Trace))
			}
			b.ReportMetric(float64(steps/runs), "steps")
		})
	}
}
