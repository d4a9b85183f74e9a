package scenarios_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/suite"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

// withoutShrinking saves the seconds that each finding's script would cost.
type withoutShrinking struct{ search.Subject }

func (withoutShrinking) Reproduce([]uint32, trace.Finding, <-chan struct{}) (search.Reproduction, error) {
	return search.Reproduction{}, errors.New("not shrunk")
}

// suiteOn installs the driver as a user's, so that the search cannot know it for a mock.
func suiteOn(bug faulty.Bug, config driver.MockConfig) search.Subject {
	return withoutShrinking{scenarios.NewSuite(func(c *scenarios.Cluster) { c.Install(bug.Driver(config)) })}
}

// catch searches until one of the bug's checks fires, and requires that only the driver is blamed on the way.
func catch(t testing.TB, bug faulty.Bug, c campaign.Campaign) explore.Finding {
	c.Runs = suite.DefaultRuns
	c.StopWhen = func(f trace.Finding) bool { return f.Fails(false) && slices.Contains(bug.Checks, f.Check) }
	return blameDriver(t, bug, c)
}

// blameDriver gives a campaign's first finding of one of the bug's checks.
func blameDriver(t testing.TB, bug faulty.Bug, c campaign.Campaign) explore.Finding {
	report, err := c.Run(t.Context())
	require.NoError(t, err)
	assert.Empty(t, report.Troubles)
	for _, finding := range report.Findings {
		if finding.Fails {
			assert.Equal(t, "driver", finding.Blame, "seed %d, run %d: %s", c.Seed, finding.FirstRun, finding.Message)
		}
	}
	at := slices.IndexFunc(report.Findings, func(f explore.Finding) bool { return f.Fails && slices.Contains(bug.Checks, f.Check) })
	require.GreaterOrEqual(t, at, 0, "seed %d found none of %v", c.Seed, bug.Checks)
	return report.Findings[at]
}

func TestSuiteCatchesEachDriverBug(t *testing.T) {
	for _, bug := range faulty.Bugs() {
		t.Run(bug.Name, func(t *testing.T) {
			found := catch(t, bug, campaign.Campaign{Subject: suiteOn(bug, driver.MockConfig{}), Seed: 5})
			assert.LessOrEqual(t, found.FirstRun, 60)
		})
	}
}

func TestASavedFailureNamesItsDriverBug(t *testing.T) {
	bug, err := faulty.Named("replay-omits-content-source")
	require.NoError(t, err)
	script, err := scenarios.Parse("bug.txtar", []byte("driver --bug "+bug.Name+" --attach-limit 20\n"))
	require.NoError(t, err)
	// Hiding the other findings keeps them from being shrunk too.
	found := catch(t, bug, campaign.Campaign{Subject: onlyCheck{script.Suite(), "not-idempotent"}, Seed: 5})
	require.Empty(t, found.Problem)
	assert.Contains(t, string(found.Script), "\ndriver mock.csi.io --bug="+bug.Name+" --attach-limit=20\n")

	saved, err := scenarios.Parse("saved.txtar", found.Script)
	require.NoError(t, err)
	result := scenarios.Play(saved.Scenario)
	assert.False(t, result.Passed())
	assert.True(t, slices.ContainsFunc(result.Findings, func(f trace.Finding) bool { return f.Check == found.Check }), "%s", found.Script)
}

type onlyCheck struct {
	search.Subject
	check string
}

func (o onlyCheck) Run(choices *sim.Choices) search.Outcome {
	outcome := o.Subject.Run(choices)
	outcome.Findings = slices.DeleteFunc(outcome.Findings, func(f trace.Finding) bool { return f.Check != o.check })
	return outcome
}

func TestBadDriverBugsAreRefused(t *testing.T) {
	_, err := scenarios.Parse("bug.txtar", []byte("driver --bug replay-ok-before-redy\n"))
	assert.ErrorContains(t, err, `bug.txtar:1: unknown bug "replay-ok-before-redy" (did you mean "replay-ok-before-ready"?)`)

	script, err := scenarios.Parse("bug.txtar", []byte("settle\ndriver --bug replay-ok-before-ready\n"))
	require.NoError(t, err)
	assert.ErrorContains(t, scenarios.Play(script.Scenario).BadInput, "bug.txtar:2: driver mock.csi.io is already installed")
}

func TestTheDriverBugExampleInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../docs/driver-bugs.md")
	require.NoError(t, err)
	example := regexp.MustCompile("(?s)```\n(driver --bug .*?)```").FindSubmatch(page)
	require.NotNil(t, example)
	script, err := scenarios.Parse("example.txtar", example[1])
	require.NoError(t, err)
	result := scenarios.Play(script.Scenario)
	require.NotEmpty(t, result.Findings)
	assert.Equal(t, "early-success driver", result.Findings[0].Check+" "+result.Findings[0].Blame)
}

func TestAClonedClaimHasItsSourcesData(t *testing.T) {
	clone, err := scenarios.Load("clone")
	require.NoError(t, err)
	var backend *driver.Mock
	result := scenarios.Run(t, func(c *scenarios.Cluster) {
		backend = c.Mock(driver.MockConfig{FirstVolumeID: 1})
		clone.Scenario(c)
	})
	volumes := backend.Volumes()
	require.Len(t, volumes, 1)
	assert.Equal(t, "2 has the data of 1", volumes[0].ID+" has the data of "+volumes[0].Content)
	assert.False(t, slices.ContainsFunc(result.Trace, func(s trace.Step) bool { return strings.Contains(s.Detail, "not simulated") }))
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
					finding := catch(b, bug, campaign.Campaign{Subject: subject, Seed: seed + 101})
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

// BenchmarkDriverBlame goes on after the first finding, to see that all that follows from a bug is the driver's too.
func BenchmarkDriverBlame(b *testing.B) {
	for _, bug := range faulty.Bugs() {
		b.Run(bug.Name, func(b *testing.B) {
			for seed := uint64(1); b.Loop(); seed++ {
				blameDriver(b, bug, campaign.Campaign{Subject: suiteOn(bug, driver.MockConfig{}), Seed: seed, Runs: suite.DefaultRuns})
			}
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
	report, err := campaign.Campaign{Subject: suiteOn(faulty.Bug{}, config), Seed: seed, Runs: runs}.Run(t.Context())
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
				requireSuitePasses(b, mock.config, seed, suite.DefaultRuns)
			}
		})
	}
}
