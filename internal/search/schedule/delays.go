package schedule

import (
	"time"

	"github.com/csisim/csisim/internal/record"
)

// delaysOf is planOf with constraints only for those steps of some processes that were kept waiting. For a systematic run
// that leaves little but its perturbations.
func delaysOf(r *record.Run, matters func(process string) bool) (p plan) {
	delayed := delayedSteps(r)
	// A run of idle times with no other item between them becomes one.
	var idleSince time.Duration
	for _, it := range planOf(r) {
		last := len(p) - 1
		for last >= 0 && (p[last].kind == holdItem || p[last].kind == faultItem) {
			last--
		}
		switch {
		case it.kind == orderItem && (!delayed[it.at/2] || !matters(it.selector.Process)):
		case it.kind == holdItem && !matters(it.selector.Process):
		case it.kind == idleItem && last >= 0 && p[last].kind == idleItem:
			p[last].duration = r.Trace[it.at/2].Time - idleSince
		case it.kind == idleItem:
			idleSince = r.Trace[it.at/2].Time - it.duration
			fallthrough
		default:
			p = append(p, it)
		}
	}
	return p.withSlack()
}

// delayedSteps has the number of each step that waited while the clock moved, or while a request or a reply that came
// later was taken.
func delayedSteps(r *record.Run) map[int]bool {
	delayed := map[int]bool{}
	for wait, overtaken := range r.WaitsBackward() {
		step := wait.Step
		if wasTaken(r, step) && (overtaken || step.Time-r.Trace[min(wait.From, step.N-1)].Time > time.Second) {
			delayed[step.N] = true
		}
	}
	return delayed
}
