package scenarios

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim/explore"
)

const defaultRuns = 100

// untilLogRuns is more, because a line that is worth a search is rare, and the search ends with it.
const untilLogRuns = 2000

// Explore runs a scenario many times, in different orders and with faults, and fails the test if
// any run has a finding or a failed assertion. The scenario's actions land at any point that its
// waits allow, so it must keep its state within one call.
//
// A failure is shrunk to a script and saved under testdata/csisim/TESTNAME. From then on it is run
// first, and the search is left out while it still fails. The environment variables CSISIM_RUNS and
// CSISIM_SEED take the place of Runs and Seed, for a longer search.
func Explore(t testing.TB, scenario func(*Cluster), options ...Option) *explore.Report {
	t.Helper()
	s := searchSettings(t, options)
	subject := search.OfFunc(internal(scenario), s.Options)
	if !rerunSaved(t, subject) {
		return nil
	}
	report := runBeforeTimeout(t, s.campaign(t, subject, defaultRuns))
	reportSearch(t, report)
	if report.Diverged > 0 && subject.Plain().HasControllers() {
		t.Log("If the controller uses client-go's informers, they go through their objects in map order. Have it make them with " +
			"sim.NewInformer: in controller-runtime, that is the option Cache.NewInformer.")
	}
	return report
}

func searchSettings(t testing.TB, options []Option) settings {
	t.Helper()
	s := settingsOf(options)
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s
}

func (s settings) campaign(t testing.TB, subject search.Subject, usualRuns int) campaign.Campaign {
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
	if s.UntilLog != nil {
		usualRuns = untilLogRuns
	}
	if s.runs < 0 {
		t.Fatalf("a search cannot make %d runs", s.runs)
	}
	return campaign.Campaign{
		Subject: subject, Strict: s.Strict, ReplayAll: s.replayAll,
		Seed: setting("CSISIM_SEED", *cmp.Or(s.Seed, new(uint64(1)))), Runs: int(setting("CSISIM_RUNS", uint64(cmp.Or(s.runs, usualRuns)))),
	}
}

// runBeforeTimeout ends a campaign ahead of go test's timeout, whose panic would lose all that it has found.
func runBeforeTimeout(t testing.TB, c campaign.Campaign) *explore.Report {
	t.Helper()
	ctx := t.Context()
	if timed, ok := t.(interface{ Deadline() (time.Time, bool) }); ok {
		if deadline, set := timed.Deadline(); set {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/5, time.Minute)))
			defer cancel()
		}
	}
	report, err := c.Run(ctx)
	if err != nil {
		t.Fatal(err)
	}
	if report.Interrupted {
		t.Errorf("the search stopped after %d of %d runs, because go test's time is nearly up: raise -timeout", report.Runs, c.Runs)
	}
	return report
}

// reportSearch saves the findings that fail, and gives the test its verdict.
func reportSearch(t testing.TB, report *explore.Report) {
	t.Helper()
	test := t.Name()
	for i := range report.Findings {
		if finding := &report.Findings[i]; finding.Fails && finding.Script != nil {
			if err := campaign.Save(finding, savedFolder(test), output.Guard{}); err != nil {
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

// neverLogged reports whether a search for a log line found nothing wrong, and not the line either.
// In a test, that is the wanted outcome.
func neverLogged(report *explore.Report) bool {
	rest := *report
	rest.UntilLog = ""
	return report.UntilLog != "" && rest.Verdict() == explore.Passed
}
