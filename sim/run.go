package sim

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/csisim/csisim/sim/internal/hooks"
	"github.com/csisim/csisim/sim/trace"
)

// Config describes a run. The zero value takes the oldest step first, with no faults.
type Config struct {
	// Strategy orders the steps. Nil is oldest first.
	Strategy Strategy
	// Quiet leaves logs out of the trace, with the idle steps that would have only logs. It makes a run faster.
	Quiet bool
	// DropLogs leaves out the lines that are logged in this program, but keeps the steps in which nothing else happens.
	// Steps then have the same numbers as with logs.
	DropLogs bool
	// MaxSteps ends a run that never settles. Zero allows 100,000 steps, and 1,000 more for each write of the user.
	MaxSteps int
	// OnStep is called with each step once it is recorded, while the world is quiescent.
	OnStep func(*trace.Step)
	// OnWait is called with each step that a rule could hold, when it starts to wait. The step has no number until it
	// is taken.
	OnWait func(*trace.Step)
}

// Result is the outcome of a run.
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
	// Unstopped names a user's controller whose main function did not return when its context ended. Leaked is then empty.
	Unstopped string
	// HotLoop is set if one ended the run.
	HotLoop *HotLoop
}

var errNestedBubble = errors.New("a run has a virtual clock of its own, so it cannot begin within synctest.Test or another run")

// runMu is held for a whole run, because klog's verbosity and the local time zone are global.
var runMu sync.Mutex

// Run builds a world, calls scenario in it, and shuts the world down. The scenario is in control: steps are taken only
// inside the World methods that it calls, from its own goroutine.
func Run(config Config, scenario func(*World)) Result {
	if hooks.CurrentBubble() != "" {
		return Result{BadInput: errNestedBubble}
	}
	runMu.Lock()
	defer runMu.Unlock()
	if err := installHooks(); err != nil {
		return Result{BadInput: err}
	}
	restoreGlobals := hooks.BeginRun(!config.Quiet)
	defer restoreGlobals()

	w := &World{config: config, watchdog: newWatchdog(), trace: make(trace.Trace, 0, 512)}
	var panicked error
	// Listing goroutines takes longer with each one that has been left, and such a controller leaves dozens in every run.
	listLeaks := func() bool { return w.unstoppedController() == "" }
	leaked, stall := w.watchdog.run(listLeaks, func() {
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
	result := Result{Trace: w.trace, Undecided: cmp.Or(stall, w.undecided), Leaked: joinStacks(leaked)}
	if len(leaked) > 0 {
		result.LeakedBy = leaked[0].CreatedBy
	}
	if stall == nil {
		result.Unstopped, result.HotLoop = w.unstoppedController(), w.loops.result()
		w.detachControllers()
	}
	if refusal := w.refusal.Load(); refusal != nil {
		result.BadInput, result.Undecided = *refusal, nil
	}
	return result
}

// Refuse ends the whole run as bad input, before the next step, and does not return. Use it for what csisim cannot
// simulate. Use Exit for what would end the real process too.
func (p *Process) Refuse(reason error) {
	reason = fmt.Errorf("%s: %w", p.Name(), reason)
	p.world.refusal.CompareAndSwap(nil, &reason)
	p.Exit(reason.Error())
}

// GiveUp makes the run undecided, and ends it before the next step. It may be called from Config.OnStep.
func (w *World) GiveUp(reason error) { w.undecided = reason }

// checkStepLimit ends the scenario if the run has gone on for too long, or has been given up.
func (w *World) checkStepLimit() {
	if w.undecided != nil || w.refusal.Load() != nil || w.loops.result() != nil {
		runtime.Goexit()
	}
	limit := cmp.Or(w.config.MaxSteps, 100_000+1_000*w.actions)
	if len(w.trace) < limit {
		return
	}
	last := &w.trace[len(w.trace)-1]
	w.undecided = fmt.Errorf("step limit reached after %d steps, the last being: %s %s %s",
		limit, last.Process, last.Verb, last.Object)
	runtime.Goexit()
}

// checkSyncLimit ends a run that lets a large cluster idle for long. Resyncs take no steps, so the step limit does not
// catch them, but they do cost time and memory.
func (w *World) checkSyncLimit() {
	if w.loops.result() != nil {
		runtime.Goexit()
	}
	limit := 500_000 + 5*len(w.trace)
	if w.config.MaxSteps == 0 && w.syncs > limit {
		w.undecided = fmt.Errorf("sync limit reached after %v: the controllers have gone over their objects %d times. "+
			"Let less time pass, or use fewer objects", now().Round(time.Second), limit)
		runtime.Goexit()
	}
}
