package scenarios

import (
	"regexp"
	"strings"
	"testing"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/internal/summary"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Result is the outcome of one run.
type Result struct {
	Trace trace.Trace
	// Processes names every process that ran.
	Processes []string
	// Failures are the expectations that did not hold, each starting with its file and line.
	Failures []string
	// Findings are what the checks saw. Those that fail the run are among the Failures too.
	Findings []trace.Finding
	// Expected names the checks whose findings the scenario is about.
	Expected []string
	// NotSimulated lists what in the scenario bears on storage and had no effect here.
	NotSimulated []string
	// BadInput is a mistake in the scenario itself.
	BadInput error
	// Undecided is set if the run tested nothing, the world stalled or never came to rest, or a saved failure no longer applies.
	Undecided error
	// Leaked holds the stacks of goroutines that outlived the run.
	Leaked string
}

// Passed reports whether the run ended with nothing wrong.
func (r Result) Passed() bool { return len(r.Failures) == 0 && r.BadInput == nil && r.Undecided == nil }

// Option changes how a scenario is run.
type Option func(*settings)

type settings struct {
	seed             *uint64
	strict, noFaults bool
	replayAll        bool
	runs             int
	order            schedule.Order
	before           func(*Cluster)
	endpoint         *Endpoint
	junit            string
	skip             []string
	untilLog         *regexp.Regexp
	untilLogErr      error
}

func settingsOf(options []Option) (chosen settings) {
	for _, option := range options {
		option(&chosen)
	}
	return chosen
}

// Before runs a function ahead of the scenario in every run, such as one that installs a driver
// for a script. What it does is not part of a saved failure.
func Before(prepare func(*Cluster)) Option { return func(s *settings) { s.before = prepare } }

// Strict makes known bugs, warnings and expected findings fail too.
func Strict() Option { return func(s *settings) { s.strict = true } }

// Seed orders the steps at random. The same seed gives the same run. Without one, the
// oldest step goes first. For a search, it is the seed of the campaign.
func Seed(seed uint64) Option { return func(s *settings) { s.seed = &seed } }

// Run runs a scenario once, and fails the test if it fails. It is safe in parallel tests.
func Run(t testing.TB, scenario func(*Cluster), options ...Option) Result {
	t.Helper()
	result := Play(scenario, options...)
	tellResult(t, result)
	return result
}

func tellResult(t testing.TB, result Result) {
	t.Helper()
	if result.Leaked != "" {
		t.Logf("goroutines outlived the run:\n%s", result.Leaked)
	}
	if notes := summary.Run(result.Findings, result.Expected, result.NotSimulated, false); notes != "" {
		defer t.Log(strings.TrimSpace(notes))
	}
	if result.Passed() {
		return
	}
	var story strings.Builder
	_ = result.Trace.WriteStory(&story, false) // A Builder takes every write.
	t.Logf("the story of the run:\n%s", lastLines(story.String(), 60))
	for _, failure := range result.Failures {
		t.Error(failure)
	}
	for _, err := range []error{result.BadInput, result.Undecided} {
		if err != nil {
			t.Error(err)
		}
	}
}

func lastLines(text string, count int) string {
	lines := strings.SplitAfter(text, "\n")
	if len(lines) <= count {
		return text
	}
	return "…\n" + strings.Join(lines[len(lines)-count:], "")
}

// Play runs a scenario once outside a test, and leaves the judging to the caller.
func Play(scenario func(*Cluster), options ...Option) Result {
	chosen := settingsOf(options)
	var config sim.Config
	if chosen.seed != nil {
		config.Strategy = sim.Random(sim.Seeded(*chosen.seed))
	}
	c := chosen.perform(config, func(c *Cluster) {
		c.explains = true
		scenario(c)
		c.finish()
	})
	result := c.judge(chosen.strict)
	if result.Passed() {
		result.Undecided = c.unexercised()
	}
	return result
}

func (s settings) prepare(c *Cluster) {
	if s.endpoint != nil {
		s.endpoint.install(c)
	}
	if s.before != nil {
		s.before(c)
		c.record = record.Run{}
	}
}

// perform makes one run, and gives its cluster for what it has noted.
func (s settings) perform(config sim.Config, drive func(*Cluster)) *Cluster {
	var result Result
	c := newCluster(nil, &result)
	config.OnStep, config.OnWait = c.observe, c.noteWait
	// A scenario that panics may have made real volumes too.
	defer c.closeDrivers()
	run := sim.Run(config, func(w *sim.World) {
		c.world = w
		defer func() { result.Processes = w.Processes() }()
		s.prepare(c)
		drive(c)
	})
	result.Trace, result.Undecided, result.Leaked = run.Trace, run.Undecided, run.Leaked
	if run.BadInput != nil {
		result.BadInput, c.gaveUp, c.refused = run.BadInput, run.BadInput, run.BadInput
	}
	if c.world == nil {
		// The run was refused before it began.
		return c
	}
	c.record.Trace = run.Trace
	void := c.endpoint.voidOnTrouble(c)
	c.close()
	if !void && !c.audited && result.BadInput == nil {
		c.judgement = c.judgeTrace(run.Trace, false)
		result.Findings = append(result.Findings, c.judgement.Findings...)
	}
	c.hideCredentials()
	return c
}
