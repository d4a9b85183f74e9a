package scenarios

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
)

const defaultRuns = 100

// untilLogRuns is more, because a line that is worth a search is rare, and the search ends with it.
const untilLogRuns = 2000

// Runs sets how many runs a search makes. The default is 100 for Explore and 500 for TestDriver, or 2,000 with UntilLog.
func Runs(n int) Option { return func(s *settings) { s.runs = n } }

// ReplayAll makes a search repeat every run, not one in 20, to see that the code under test has no randomness of its own.
func ReplayAll() Option { return func(s *settings) { s.replayAll = true } }

// Explore runs a scenario many times, in different orders and with faults, and fails the test if
// any run has a finding or a failed assertion. The scenario's actions land at any point that its
// waits allow, so it must keep its state within one call.
//
// A failure is shrunk to a script and saved under testdata/csisim/TESTNAME. From then on it is run
// first, and the search is left out while it still fails. The environment variables CSISIM_RUNS and
// CSISIM_SEED take the place of Runs and Seed, for a longer search.
func Explore(t testing.TB, scenario func(*Cluster), options ...Option) *explore.Report {
	t.Helper()
	s := nativeSubject(scenario, options)
	if !s.rerunSaved(t) {
		return nil
	}
	report := runInTime(t, s.campaign(t, defaultRuns))
	tellReport(t, report, t.Name())
	if report.Diverged > 0 && len(s.plain().controllers) > 0 {
		t.Log("If the controller uses client-go's informers, they go through their objects in map order. Have it make them with " +
			"sim.NewInformer: in controller-runtime, that is the option Cache.NewInformer.")
	}
	return report
}

func nativeSubject(scenario func(*Cluster), options []Option) *subject {
	s := newSubject(options, func(*sim.Choices) func(*Cluster) { return scenario })
	s.native, s.logs = true, true
	return s
}

func (s *subject) campaign(t testing.TB, usualRuns int) explore.Campaign {
	t.Helper()
	setting := func(name string, otherwise uint64) uint64 {
		text := os.Getenv(name)
		if text == "" {
			return otherwise
		}
		n, err := strconv.ParseUint(text, 10, 63)
		if err != nil || n == 0 {
			t.Fatalf("%s=%s is not a positive number", name, text)
		}
		return n
	}
	if s.untilLog != nil {
		usualRuns = untilLogRuns
	}
	if s.runs < 0 {
		t.Fatalf("a search cannot make %d runs", s.runs)
	}
	return explore.Campaign{
		Subject: s, Strict: s.strict, ReplayAll: s.replayAll,
		Seed: setting("CSISIM_SEED", *cmp.Or(s.seed, new(uint64(1)))), Runs: int(setting("CSISIM_RUNS", uint64(cmp.Or(s.runs, usualRuns)))),
	}
}

// runInTime ends a campaign ahead of go test's timeout, whose panic would lose all that it has found.
func runInTime(t testing.TB, campaign explore.Campaign) *explore.Report {
	t.Helper()
	ctx := t.Context()
	if timed, ok := t.(interface{ Deadline() (time.Time, bool) }); ok {
		if deadline, set := timed.Deadline(); set {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/5, time.Minute)))
			defer cancel()
		}
	}
	report, err := campaign.Run(ctx)
	if err != nil {
		t.Fatal(err)
	}
	if report.Interrupted {
		t.Errorf("the search stopped after %d of %d runs, because go test's time is nearly up: raise -timeout", report.Runs, campaign.Runs)
	}
	return report
}

// tellReport saves the findings that fail, and gives the test its verdict.
func tellReport(t testing.TB, report *explore.Report, test string) {
	t.Helper()
	for i := range report.Findings {
		if finding := &report.Findings[i]; finding.Fails && finding.Script != nil {
			if err := finding.Save(savedFolder(test)); err != nil {
				t.Errorf("%v; the script is:\n%s", err, finding.Script)
			}
		}
	}
	var text strings.Builder
	repeat := func(finding explore.Finding) string {
		if finding.File == "" {
			return goTest(test)
		}
		return goTest(test) + "  # replays " + finding.File
	}
	_ = report.WriteText(&text, repeat) // A Builder takes every write.
	if report.Verdict() == explore.Passed || neverLogged(report) {
		t.Log("\n" + text.String())
	} else {
		t.Error("\n" + text.String())
	}
}

func goTest(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	return "go test -run '" + strings.ReplaceAll(strings.Join(parts, "/"), "'", `'\''`) + "'"
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN_-]+`)

func savedFolder(test string) string {
	return filepath.Join("testdata", "csisim", unsafeInName.ReplaceAllString(test, "-"))
}

// rerunSaved runs the scenario under each failure that was saved for the test, and reports whether all pass.
func (s *subject) rerunSaved(t testing.TB) (passed bool) {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(savedFolder(t.Name()), "*.txtar")) // The pattern is well formed.
	passed = true
	for _, file := range files {
		saved, err := Load(file)
		if err != nil {
			t.Fatal(err)
		}
		run := explored{untilLog: s.untilLog}
		var under func(*Cluster)
		if s.native {
			run.reference, under = s.plain().result.Trace, s.scenario(nil)
		}
		run.Cluster = s.replay(under, saved.Scenario)
		if s.untilLog != nil {
			run.result.Failures = nil // After a fix, the script expects its line in vain.
		}
		if len(run.result.Failures) == 0 {
			run.result.Findings = run.findings()
		}
		// One run of the search may have the expected finding, and this need not be it.
		run.audited = false
		switch result := run.judge(s.strict); {
		case len(result.Failures) > 0 || run.result.Undecided != nil:
			t.Errorf("the saved failure %s still fails", file)
			tellResult(t, result)
			passed = false
		case result.Undecided != nil:
			// That is what a fix often does, and the search that follows decides.
			t.Logf("%s is undecided: %v", file, result.Undecided)
		}
	}
	return passed
}
