package operator_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/examples/operator"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/explore"
)

// failing is a test that is meant to fail.
type failing struct {
	testing.TB
	errors string
}

func (f *failing) Error(args ...any)                 { f.errors += fmt.Sprintln(args...) }
func (f *failing) Errorf(format string, args ...any) { f.Error(fmt.Sprintf(format, args...)) }
func (f *failing) Logf(string, ...any)               {}

func TestPlantedBugsAreFound(t *testing.T) {
	for _, bug := range []struct {
		name       string
		reconciler operator.Reconciler
		check      string
		// inScript is what the shrunk failure cannot do without.
		inScript string
		runs     int
	}{
		{"stale cache", operator.Reconciler{TrustCache: true}, "one-claim", "hold operator", 24},
		{"crash between writes", operator.Reconciler{AdoptLater: true}, "cleaned-up", "crash operator", 24},
	} {
		t.Run(bug.name, func(t *testing.T) {
			// The failure is saved under testdata.
			folder := t.TempDir()
			require.NoError(t, os.CopyFS(folder+"/testdata", os.DirFS("testdata")))
			t.Chdir(folder)
			buggy := lifecycle(bug.reconciler, repeatable)
			require.True(t, scenarios.Play(buggy).Passed(), "the bug must not show in the usual order")

			report := scenarios.Explore(&failing{TB: t}, buggy, scenarios.Runs(bug.runs))
			at := slices.IndexFunc(report.Findings, func(f explore.Finding) bool { return f.Check == bug.check })
			require.GreaterOrEqual(t, at, 0, "%+v", report.Findings)
			found := report.Findings[at]
			t.Logf("found in run %d:\n%s", found.FirstRun, found.Script)
			assert.Contains(t, string(found.Script), bug.inScript)

			again := &failing{TB: t}
			assert.Nil(t, scenarios.Explore(again, buggy), "there is no search while a saved failure fails")
			assert.Contains(t, again.errors, "still fails")
			assert.Contains(t, again.errors, bug.check)

			assert.NotNil(t, scenarios.Explore(t, lifecycle(operator.Reconciler{}, repeatable), scenarios.Runs(1)))
		})
	}
}
