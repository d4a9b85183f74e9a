package scenarios_test

import (
	"bytes"
	"flag"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/scenarios"
)

var seeds = flag.Uint64("seeds", 2, "how many seeds TestSameSeedSameTrace tries on each bundled scenario")

func TestBundledScenariosPass(t *testing.T) {
	for _, name := range script.Bundled() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runBundled(t, name)
		})
	}
}

func TestSameSeedSameTrace(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, name := range script.Bundled() {
		t.Run(name, func(t *testing.T) {
			traceOf := func(seed uint64, cores int) []byte {
				runtime.GOMAXPROCS(cores)
				var text bytes.Buffer
				require.NoError(t, runBundled(t, name, scenarios.Seed(seed)).WriteJSON(&text))
				require.False(t, t.Failed(), "seed %d", seed)
				return text.Bytes()
			}
			var previous []byte
			for seed := range *seeds {
				first, second := traceOf(seed, 1), traceOf(seed, 8)
				require.Empty(t, firstDifference(first, second), "seed %d", seed)
				require.NotEmpty(t, firstDifference(first, previous), "seed %d changed nothing", seed)
				previous = first
				if testing.Short() {
					break
				}
			}
		})
	}
}

func firstDifference(a, b []byte) string {
	left, right := bytes.Split(a, []byte("\n")), bytes.Split(b, []byte("\n"))
	for i := range min(len(left), len(right)) {
		if !bytes.Equal(left[i], right[i]) {
			return fmt.Sprintf("%s\n%s", left[i], right[i])
		}
	}
	return ""
}

func BenchmarkBundled(b *testing.B) {
	for _, name := range script.Bundled() {
		b.Run(name, func(b *testing.B) {
			loaded, err := scenarios.Load(name)
			require.NoError(b, err)
			var steps int
			for b.Loop() {
				// Run would log each run's known findings.
				result := scenarios.Play(loaded.Scenario)
				require.True(b, result.Passed())
				steps = len(result.Trace)
			}
			b.ReportMetric(float64(steps), "steps")
		})
	}
}
