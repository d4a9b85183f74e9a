package sim

import (
	"runtime"
	"runtime/metrics"
)

const (
	// largeRun is the count of work from which memory matters more than time, and gcCheckInterval the work between two
	// looks at the heap.
	largeRun, gcCheckInterval = 32 << 10, 256
	// garbagePercent is how far the heap may outgrow what is live, unless minGarbage is more.
	garbagePercent, minGarbage = 30, 48 << 20
)

// limitGarbage collects garbage sooner in a large run. Go lets the heap grow to a multiple of what is live, and here that
// is mostly the trace, which only grows. Call it each time that a count of work, such as the steps, goes up by one.
func limitGarbage(count int) {
	if count < largeRun || count%gcCheckInterval != 0 {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	// A collector that is off reads as -1, and so stays off.
	live, heap, percent := samples[0].Value.Uint64(), samples[1].Value.Uint64(), int(samples[2].Value.Uint64())
	if percent >= 0 && heap > live+max(live*garbagePercent/100, minGarbage) {
		// The run waits, because all that it allocated during a collection would count as live.
		runtime.GC()
	}
}

// collectIfLarge makes room for work that is not counted, such as the checks or the story.
func (w *World) collectIfLarge() {
	if max(len(w.trace), w.syncs) >= largeRun {
		runtime.GC()
	}
}
