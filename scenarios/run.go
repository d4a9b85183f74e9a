package scenarios

import (
	"strings"
	"testing"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/summary"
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
	// Expected names the checks of which the scenario expects a finding.
	Expected []string
	// NotSimulated lists what in the scenario bears on storage and had no effect here.
	NotSimulated []string
	// BadInput is a mistake in the scenario itself.
	BadInput error
	// Undecided is set if the run tested nothing, stalled or never came to rest, or if a saved failure no longer applies.
	Undecided error
	// Leaked holds the stacks of goroutines that outlived the run.
	Leaked string
}

// Passed reports whether the run ended with nothing wrong.
func (r Result) Passed() bool { return cluster.Result(r).Passed() }

// Run runs a scenario once, and fails the test if the run fails. It is safe in parallel tests.
func Run(t testing.TB, scenario func(*Cluster), options ...Option) Result {
	t.Helper()
	result := Play(scenario, options...)
	reportResult(t, result)
	return result
}

// Play runs a scenario once outside a test. The caller decides what to do with the result.
func Play(scenario func(*Cluster), options ...Option) Result {
	s := settingsOf(options)
	if s.err != nil {
		return Result{BadInput: s.err}
	}
	return Result(cluster.Play(s.Config, internal(scenario)))
}

// storyLines is how much of a failed run's story goes into the test's log.
const storyLines = 60

func reportResult(t testing.TB, result Result) {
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
	t.Logf("the story of the run:\n%s", lastLines(story.String(), storyLines))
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
