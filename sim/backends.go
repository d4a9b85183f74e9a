package sim

import (
	"slices"
	"testing/synctest"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// A backend's own timers are invisible to the world, so it polls the backend while time passes.

// shortestPoll is the interval of the first polls after a step.
const shortestPoll = 100 * time.Millisecond

// pollAfter is the time of the next poll. The interval is a tenth of the time since quietSince, so that a
// change is dated to within a tenth of its delay and a long wait costs few polls.
func pollAfter(quietSince time.Duration) time.Duration {
	return now() + max(shortestPoll, (now()-quietSince)/10)
}

// nextPoll is the time up to which the clock may move on its way to end.
func (w *World) nextPoll(end time.Duration) time.Duration {
	if len(w.probes) == 0 || len(w.trace) == 0 {
		return end
	}
	return min(end, pollAfter(w.trace[len(w.trace)-1].Time))
}

// pollBackends stops the clock if a backend has changed, so that the change gets a step of its own.
func (w *World) pollBackends() {
	for _, changes := range w.probes {
		if effects := changes(); len(effects) > 0 {
			w.Report(effects...)
			w.activity++
		}
	}
}

// AwaitBackends lets the time d pass so that backends can finish work of their own, records what they do, and reports
// whether they did anything. No process takes a step meanwhile, so the trace is unchanged if the backends do nothing.
// It must be the last thing in a run, because the processes miss their deadlines.
func (w *World) AwaitBackends(d time.Duration) (changed bool) {
	start, before := now(), len(w.trace)
	for end := start + d; now() < end; {
		time.Sleep(min(end, pollAfter(start)) - now())
		synctest.Wait()
		w.watchdog.reset()
		for w.recordBackendWork() {
			w.checkStepLimit()
		}
	}
	return len(w.trace) > before
}

// recordBackendWork records what backends have done, or else lets one pass a pause point. It reports whether it did either.
func (w *World) recordBackendWork() bool {
	w.inbox.mu.Lock()
	w.Report(w.inbox.effects...)
	w.inbox.effects = nil
	w.inbox.mu.Unlock()
	w.pollBackends()
	if len(w.unrecorded.Effects) > 0 {
		w.record(&trace.Step{Kind: trace.Time, Time: now()})
		return true
	}
	pause := w.takePause()
	if pause == nil {
		return false
	}
	pause.step.Time = now()
	pause.apply(nil)
	synctest.Wait()
	w.record(&pause.step)
	return true
}

// takePause removes from the inbox the first pause point at which a backend waits, if there is one.
func (w *World) takePause() *waitingStep {
	w.inbox.mu.Lock()
	defer w.inbox.mu.Unlock()
	var first *waitingStep
	for _, s := range w.inbox.steps {
		if s.step.Kind == trace.Pause && !s.abandoned() && (first == nil || compareSteps(&s.step, &first.step) < 0) {
			first = s
		}
	}
	w.inbox.steps = slices.DeleteFunc(w.inbox.steps, func(s *waitingStep) bool { return s == first })
	return first
}
