package scenarios

import (
	"strings"
	"testing"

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
	// BadInput is a mistake in the scenario itself.
	BadInput error
	// Undecided is set if the world stalled or never came to rest.
	Undecided error
	// Leaked holds the stacks of goroutines that outlived the run.
	Leaked string
}

// Passed reports whether the run ended with nothing wrong.
func (r Result) Passed() bool { return len(r.Failures) == 0 && r.BadInput == nil && r.Undecided == nil }

// Option changes how a scenario is run.
type Option func(*settings)

type settings struct {
	seed *uint64
}

// Seed orders the steps at random. The same seed gives the same run. Without one, the
// oldest step goes first.
func Seed(seed uint64) Option { return func(s *settings) { s.seed = &seed } }

// Run runs a scenario once, and fails the test if it fails. It is safe in parallel tests.
func Run(t testing.TB, scenario func(*Cluster), options ...Option) Result {
	t.Helper()
	result := Play(scenario, options...)
	if result.Leaked != "" {
		t.Logf("goroutines outlived the run; they should end with their process's context:\n%s", result.Leaked)
	}
	if result.Passed() {
		return result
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
	return result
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
	var chosen settings
	for _, option := range options {
		option(&chosen)
	}
	var config sim.Config
	if chosen.seed != nil {
		config.Strategy = sim.Random(sim.Seeded(*chosen.seed))
	}
	var result Result
	var c *Cluster
	config.OnStep = func(step *trace.Step) { c.observe(step) }
	run := sim.Run(config, func(w *sim.World) {
		defer func() { result.Processes = w.Processes() }()
		c = newCluster(w, &result)
		scenario(c)
		c.finish()
	})
	result.Trace, result.Undecided, result.Leaked = run.Trace, run.Undecided, run.Leaked
	return result
}
