package scenarios_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// withoutShrinking saves the seconds that each finding's script would cost.
type withoutShrinking struct{ explore.Subject }

func (withoutShrinking) Reproduce([]uint32, trace.Finding, <-chan struct{}) (explore.Reproduction, error) {
	return explore.Reproduction{}, errors.New("not shrunk")
}

// suiteOn installs the driver as a user's, so that the search cannot know it for a mock.
func suiteOn(bug faulty.Bug, config driver.MockConfig) explore.Subject {
	return withoutShrinking{scenarios.NewSuite(func(c *scenarios.Cluster) { c.Install(bug.Driver(config)) }).Subject()}
}

// catch searches until one of the bug's checks fires, and requires that only the driver is blamed on the way.
func catch(t testing.TB, bug faulty.Bug, campaign explore.Campaign) explore.Finding {
	campaign.Runs = scenarios.SuiteRuns
	campaign.StopWhen = func(f trace.Finding) bool { return f.Fails(false) && slices.Contains(bug.Checks, f.Check) }
	report, err := campaign.Run(t.Context())
	require.NoError(t, err)
	assert.Empty(t, report.Troubles)
	for _, finding := range report.Findings {
		if finding.Fails {
			assert.Equal(t, "driver", finding.Blame, "seed %d, run %d: %s", campaign.Seed, finding.FirstRun, finding.Message)
		}
	}
	at := slices.IndexFunc(report.Findings, func(f explore.Finding) bool { return f.Fails && slices.Contains(bug.Checks, f.Check) })
	require.GreaterOrEqual(t, at, 0, "seed %d found none of %v", campaign.Seed, bug.Checks)
	return report.Findings[at]
}

func TestSuiteCatchesEachDriverBug(t *testing.T) {
	for _, bug := range faulty.Bugs() {
		t.Run(bug.Name, func(t *testing.T) {
			finding := catch(t, bug, explore.Campaign{Subject: suiteOn(bug, driver.MockConfig{}), Seed: 1})
			t.Logf("run %d: %s: %s", finding.FirstRun, finding.Check, finding.Message)
		})
	}
}

// BenchmarkDriverBugs reports the run in which the suite first catches each bug, over five seeds.
func BenchmarkDriverBugs(b *testing.B) {
	for _, bug := range faulty.Bugs() {
		b.Run(bug.Name, func(b *testing.B) {
			var runs []int
			var found []string
			for b.Loop() {
				runs, found = nil, nil
				subject := suiteOn(bug, driver.MockConfig{})
				for seed := range uint64(5) {
					finding := catch(b, bug, explore.Campaign{Subject: subject, Seed: seed + 1})
					runs, found = append(runs, finding.FirstRun), append(found, fmt.Sprint(finding.FirstRun, " ", finding.Check))
				}
			}
			b.Logf("%q", found)
			slices.Sort(runs)
			b.ReportMetric(float64(runs[2]), "median-run")
			b.ReportMetric(float64(runs[4]), "worst-run")
		})
	}
}

var correctMocks = []struct {
	name   string
	config driver.MockConfig
}{
	{"plain", driver.MockConfig{}},
	{"pause-points", driver.MockConfig{PausePoints: true, AttachLimit: 2}},
	// Each of these outlasts its caller's deadline.
	{"latency", driver.MockConfig{Latency: map[string]time.Duration{
		"CreateVolume": 12 * time.Second, "DeleteVolume": 12 * time.Second,
		"ControllerPublishVolume": 20 * time.Second, "ControllerUnpublishVolume": 20 * time.Second,
		"NodeStageVolume": 130 * time.Second, "NodeUnstageVolume": 130 * time.Second,
	}}},
}

func requireSuitePasses(t testing.TB, config driver.MockConfig, seed uint64, runs int) {
	report, err := explore.Campaign{Subject: suiteOn(faulty.Bug{}, config), Seed: seed, Runs: runs}.Run(t.Context())
	require.NoError(t, err)
	for _, finding := range report.Findings {
		assert.False(t, finding.Fails, "seed %d, run %d: %s (blame: %s): %s", seed, finding.FirstRun, finding.Check, finding.Blame, finding.Message)
	}
	assert.Empty(t, report.Troubles)
	assert.Equal(t, runs, report.Runs)
}

func TestSuitePassesCorrectMocks(t *testing.T) {
	for _, mock := range correctMocks {
		t.Run(mock.name, func(t *testing.T) { requireSuitePasses(t, mock.config, 1, 40) })
	}
}

// BenchmarkCorrectMocks is the whole suite, with another seed in each iteration.
func BenchmarkCorrectMocks(b *testing.B) {
	for _, mock := range correctMocks {
		b.Run(mock.name, func(b *testing.B) {
			for seed := uint64(1); b.Loop(); seed++ {
				requireSuitePasses(b, mock.config, seed, scenarios.SuiteRuns)
			}
		})
	}
}
