package sim

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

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
	// BadInput is set if the run cannot be made as it was asked for.
	BadInput error
	// Leaked holds the stacks of goroutines that outlived the world.
	Leaked string
	// LeakedBy is the function that started the first goroutine in Leaked.
	LeakedBy string
}

var errNestedBubble = errors.New("a run has a virtual clock of its own, so it cannot begin within synctest.Test or another run")

// oneWorld is held for a whole run, because klog and the local time zone are global.
var oneWorld sync.Mutex

// Run builds a world, calls scenario in it, and takes the world down. The scenario drives:
// steps are taken only inside the World methods that it calls, from its own goroutine.
func Run(config Config, scenario func(*World)) Result {
	if currentBubble() != "" {
		return Result{BadInput: errNestedBubble}
	}
	oneWorld.Lock()
	defer oneWorld.Unlock()
	captureGlobals(!config.Quiet)
	defer releaseGlobals()
	defer useUTC()()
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
	result := Result{Trace: w.trace, Undecided: cmp.Or(stall, w.undecided), Leaked: leaked, LeakedBy: creatorOf(leaked)}
	if refusal := w.refusal.Load(); refusal != nil {
		result.BadInput, result.Undecided = *refusal, nil
	}
	return result
}

// Refuse ends the whole run as bad input, before the next step. It is for what csisim cannot
// simulate, where Exit is for what would end the real process too. It does not return.
func (p *Process) Refuse(reason error) {
	reason = fmt.Errorf("%s: %w", p.Name(), reason)
	p.world.refusal.CompareAndSwap(nil, &reason)
	p.Exit(reason.Error())
}

// GiveUp makes the run undecided, and ends it before the next step. It may be called from Config.OnStep.
func (w *World) GiveUp(reason error) { w.undecided = reason }

// checkStepLimit ends the scenario if the run has gone on for too long, or has been given up.
func (w *World) checkStepLimit() {
	if w.undecided != nil || w.refusal.Load() != nil {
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

// checkSyncLimit ends a run that lets a large cluster idle for long. Its resyncs take no steps, but time and memory.
func (w *World) checkSyncLimit() {
	limit := 500_000 + 5*len(w.trace)
	if w.config.MaxSteps == 0 && w.syncs > limit {
		w.undecided = fmt.Errorf("sync limit reached after %v: the controllers have gone over their objects %d times. "+
			"Let less time pass, or use fewer objects", now().Round(time.Second), limit)
		runtime.Goexit()
	}
}
