package sim

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// maxGarbage is how far the heap may outgrow what is live, unless minGCPercent allows more.
	maxGarbage   = 320 << 20
	minGCPercent = 50
	// headroomSteps is how often the heap is looked at. Most runs end sooner.
	headroomSteps = 2048
)

// headroom collects garbage sooner in a world of hundreds of megabytes. Go lets the heap grow to a
// multiple of what is live, and here that is mostly the trace, which only grows.
type headroom struct {
	// outer is the program's own GC percent, or zero while that is in force.
	outer int
}

func (h *headroom) adjust(steps int) {
	if steps%headroomSteps != 0 {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	// A collector that is off reads as -1, and so stays off.
	live, percent := samples[0].Value.Uint64(), int(samples[1].Value.Uint64())
	if wanted := int(max(100*maxGarbage/max(live, 1<<20), minGCPercent)); wanted < percent {
		debug.SetGCPercent(wanted)
		if h.outer == 0 {
			h.outer = percent
		}
	}
}

func (h *headroom) restore() {
	if h.outer != 0 {
		// Or the garbage so far would stay, under a goal that is far higher again.
		runtime.GC()
		debug.SetGCPercent(h.outer)
	}
}
