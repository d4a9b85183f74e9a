package sim_test

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/sim"
)

var garbage []byte

func TestOnlyALargeRunCollectsGarbageSooner(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(10_000))
	collections := func(steps int) uint32 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run(t, func(w *sim.World) {
			for range steps {
				garbage = make([]byte, 4<<10)
				w.Note("comment", "")
			}
		})
		runtime.ReadMemStats(&after)
		return after.NumForcedGC - before.NumForcedGC
	}
	assert.Zero(t, collections(30_000))
	assert.Positive(t, collections(40_000))
	runtime.KeepAlive(garbage)
}
