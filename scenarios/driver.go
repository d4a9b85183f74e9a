package scenarios

import (
	"io"
	"strings"
	"testing"

	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/suite"
	"github.com/csisim/csisim/internal/worker"
	"github.com/csisim/csisim/sim/explore"
)

// TestDriver takes the first driver that setup installs through the built-in workloads, in many orders and with faults,
// and logs a verdict for each check. Failures are saved and run again as by Explore. A suite that is undecided fails
// the test too.
//
// If the driver needs parameters or secrets, setup also applies a StorageClass, which the workloads' classes copy.
// If setup applies a claim, the workloads' claims get its size, access mode and volume mode.
func TestDriver(t testing.TB, setup func(*Cluster), options ...Option) (report *explore.Report) {
	t.Helper()
	s := searchSettings(t, options)
	guard := output.Guard{NoForceFlag: true}
	driverSuite := suite.OfFunc(internal(setup), s.skip, s.Options)
	call := searches.begin(t)
	if worker.Active() {
		return call.inWorker(t, driverSuite, driverSuite.Search())
	}
	defer func() { searches.end(call, report) }()
	if err := guard.Check("scenarios.JUnit", s.junit, output.JUnit); err != nil {
		t.Fatal(err)
	}
	if err := driverSuite.BadInput(); err != nil {
		t.Fatal(err)
	}
	// Every check gets its verdict, even while a saved failure still fails.
	rerunSaved(t, driverSuite.Search())
	report = s.search(t, call, driverSuite.Campaign(s.campaign(t, driverSuite, suite.DefaultRuns)), driverSuite.Search())

	var text strings.Builder
	_ = driverSuite.WriteVerdicts(&text, report) // A Builder takes every write.
	t.Log("\n" + text.String())
	if report.Diverged > 0 {
		t.Log("A run that diverged cannot be repeated. In the fake, use a counter for ids in place of random values, and sort any list that comes from a map.")
	}
	reportSearch(t, report)
	if s.junit != "" {
		err := guard.Write(s.junit, output.JUnit, func(w io.Writer) error { return driverSuite.WriteJUnit(w, report) })
		if err != nil {
			t.Error(err)
		}
	}
	return report
}
