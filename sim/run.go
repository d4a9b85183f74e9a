package sim

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/csisim/csisim/sim/trace"
)

// Config describes a run. The zero value takes the oldest step first, with no faults.
type Config struct {
	// Strategy orders the steps. Nil is oldest first.
	Strategy Strategy
	// Quiet leaves logs out of the trace, which makes a run faster and changes nothing else.
	Quiet bool
	// MaxSteps ends a run that never comes to rest. Zero allows 100,000 steps, and 1,000
	// more for each action of the user.
	MaxSteps int
	// OnStep sees each step once it is recorded, while the world is still.
	OnStep func(*trace.Step)
	// OnWait sees each step that a hold could catch, as it starts to wait. The step gets its
	// number if it is ever taken.
	OnWait func(*trace.Step)
}

// Result is what is left of a run.
type Result struct {
	Trace trace.Trace
	// Undecided is set when the world stalled or reached its step limit.
	Undecided error
	// Leaked holds the stacks of goroutines that outlived the world.
	Leaked string
}

// oneWorld is held for a whole run, because klog and feature gates are global.
var oneWorld sync.Mutex

// Run builds a world, calls scenario in it, and takes the world down. The scenario drives:
// steps are taken only inside the World methods that it calls, from its own goroutine.
func Run(config Config, scenario func(*World)) Result {
	oneWorld.Lock()
	defer oneWorld.Unlock()
	captureGlobals(!config.Quiet)
	defer releaseGlobals()
	defer spareRaceDetector()()

	w := &World{config: config, errands: newErrands(), trace: make(trace.Trace, 0, 512)}
	var panicked error
	leaked, stall := inBubble(&w.pulse, w.errands, func() {
		w.begin()
		defer w.end()
		defer func() {
			if value := recover(); value != nil {
				panicked = fmt.Errorf("%v\n\n%s", value, debug.Stack())
			}
		}()
		scenario(w)
	})
	if panicked != nil {
		panic(panicked)
	}
	w.traceMu.Lock()
	defer w.traceMu.Unlock()
	return Result{Trace: w.trace, Undecided: cmp.Or(stall, w.undecided), Leaked: leaked}
}

// GiveUp makes the run undecided, and ends it before the next step. It may be called from Config.OnStep.
func (w *World) GiveUp(reason error) { w.undecided = reason }

// checkStepLimit ends the scenario if the run has gone on for too long, or has been given up.
func (w *World) checkStepLimit() {
	if w.undecided != nil {
		runtime.Goexit()
	}
	limit := cmp.Or(w.config.MaxSteps, 100_000+1_000*w.actions)
	if len(w.trace) < limit {
		return
	}
	last := &w.trace[len(w.trace)-1]
	w.undecided = fmt.Errorf("step limit reached after %d steps, the last being: %s %s %s", limit, last.Process, last.Verb, last.Object)
	runtime.Goexit()
}
