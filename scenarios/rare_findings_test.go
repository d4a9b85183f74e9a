package scenarios_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

// rareScripts are named after the ten upstream findings that the fewest runs of a long search had. Each holds only what
// a user would do, so the search has to find the race and the faults by itself.
var rareScripts, _ = filepath.Glob("testdata/rare/*.txtar")

// firstRunWith gives the number of the first run that has a known bug, or zero if none of the runs has it.
func firstRunWith(t testing.TB, file, bug string, seed uint64, runs int) int {
	script, err := scenarios.Load(file)
	require.NoError(t, err)
	report, err := campaign.Campaign{
		Subject: withoutShrinking{script.Subject()}, Seed: seed, Runs: runs, Strict: true,
		StopWhen: func(f trace.Finding) bool { return f.Bug == bug },
	}.Run(t.Context())
	require.NoError(t, err)
	require.Zero(t, report.Diverged)
	for _, found := range report.Findings {
		if found.Bug == bug {
			return found.FirstRun
		}
	}
	return 0
}

// The script only mounts a volume and deletes it. The search has to restart the kubelet at the right moment by itself.
func TestSearchFindsDetachWhileStaged(t *testing.T) {
	require.Positive(t, firstRunWith(t, "lifecycle", "kubelet-restart-leaks-mount", 1, 300))
}

// A script that showed its bug without a search would measure nothing.
func TestRareFindingsNeedASearch(t *testing.T) {
	require.Len(t, rareScripts, 10)
	for _, file := range rareScripts {
		bug := strings.TrimSuffix(filepath.Base(file), ".txtar")
		t.Run(bug, func(t *testing.T) {
			require.FileExists(t, "testdata/findings/"+bug+".txtar")
			script, err := scenarios.Load(file)
			require.NoError(t, err)
			for _, found := range scenarios.Run(t, script.Scenario).Findings {
				require.NotEqual(t, bug, found.Bug)
			}
		})
	}
}

// BenchmarkRareFindings reports the first run that has each bug, for three seeds. Zero means none of 1,500 runs.
func BenchmarkRareFindings(b *testing.B) {
	for _, file := range rareScripts {
		bug := strings.TrimSuffix(filepath.Base(file), ".txtar")
		for _, seed := range []uint64{101, 102, 103} {
			b.Run(fmt.Sprintf("%s/seed=%d", bug, seed), func(b *testing.B) {
				b.ReportMetric(float64(firstRunWith(b, file, bug, seed, 1500)), "first-run")
			})
		}
	}
}
