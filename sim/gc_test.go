package sim_test

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/sim"
)

func TestALargeHeapIsCollectedSoonerUntilTheWorldEnds(t *testing.T) {
	const outer = 10_000
	defer debug.SetGCPercent(debug.SetGCPercent(outer))
	run(t, func(w *sim.World) {
		live := make([]byte, 32<<20)
		runtime.GC()
		for range 3000 {
			w.Note("comment", "")
		}
		percent := debug.SetGCPercent(outer)
		debug.SetGCPercent(percent)
		assert.LessOrEqual(t, percent, 1000)
		runtime.KeepAlive(live)
	})
	assert.Equal(t, outer, debug.SetGCPercent(outer))
}
