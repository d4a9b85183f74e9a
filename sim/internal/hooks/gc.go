package hooks

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// maxGarbage is how far the heap may outgrow what is live, unless minGCPercent allows more.
	maxGarbage   = 320 << 20
	minGCPercent = 50
	// gcCheckInterval is the number of steps between two looks at the heap. Most runs end sooner.
	gcCheckInterval = 2048
)

// GCTuner lowers the GC percent in a run that holds hundreds of megabytes. Go lets the heap grow to a multiple of what
// is live, and here that is mostly the trace, which only grows.
type GCTuner struct {
	// programPercent is the program's own GC percent, or zero while that is still in force.
	programPercent int
}

// Adjust must be called each time that a count of work, such as the number of steps, goes up by one.
func (t *GCTuner) Adjust(count int) {
	if count%gcCheckInterval != 0 {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	// A collector that is off reads as -1, and so stays off.
	live, percent := samples[0].Value.Uint64(), int(samples[1].Value.Uint64())
	if wanted := int(max(100*maxGarbage/max(live, 1<<20), minGCPercent)); wanted < percent {
		debug.SetGCPercent(wanted)
		if t.programPercent == 0 {
			t.programPercent = percent
		}
	}
}

// Restore puts the program's own GC percent back.
func (t *GCTuner) Restore() {
	if t.programPercent != 0 {
		// Without a collection now, the run's garbage would stay until the heap reached the higher goal.
		runtime.GC()
		debug.SetGCPercent(t.programPercent)
	}
}
