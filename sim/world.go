package sim

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// User is the process name of the scenario's own actions.
const User = string(names.User)

// World is one run. Only the scenario's goroutine may call its methods, unless a method says otherwise.
type World struct {
	config Config
	server *apiserver.Server
	user   *Process
	// release is set before any process starts, so processes read it without a lock.
	release release.Release
	// specs has the processes that were added and not removed, in order. specByName keeps the removed ones too.
	specs      []*processSpec
	specByName map[string]*processSpec
	// incarnations has every Process that has ever started, dead or alive.
	incarnations []*Process

	webhooks webhooks

	inbox inbox
	// waiting holds the steps that could be taken, oldest first.
	waiting []*waitingStep
	// beforeShift is waiting as it was before its first step was last taken. It lets insert reuse that slot.
	beforeShift []*waitingStep
	// lateWrites holds the writes that may still land although nobody waits for them, oldest first.
	lateWrites []lateWrite
	// ready holds the queues that may have an item for an idle worker.
	ready        []*queue
	gateWaiters  []gateWaiter
	timers       timers
	rules        []*Rule
	stepDuration stepDuration
	loops        loopDetector
	staleLoops   staleLoops
	// batch counts the times that the inbox was emptied. It is the clock by which waiting steps are ordered.
	batch atomic.Int64
	// activity counts the batches that brought something for which the clock should stop, such as a new step.
	activity int
	// progress belongs to the latest Settle, and searchProgress to the latest Settling.
	progress, searchProgress progress
	// Setup runs build, during which steps are taken oldest first and marked as set-up, so that every run of a scenario
	// starts from the same state.
	setup bool
	// actions counts the user's writes, and syncs the keys that work queues have handed out. Both go into limits.
	actions, syncs int

	// unrecorded gathers the logs, Events and effects that will be recorded with the current step.
	unrecorded  trace.Step
	droppedLogs atomic.Bool
	// probes find out what backends have done.
	probes   []func() []trace.Effect
	redactor redactor
	// traceMu lets Run read the trace of a world that it had to abandon.
	traceMu sync.Mutex
	trace   trace.Trace
	// writing is the number of the step whose write the server is making. Watch events name it as their cause.
	writing  atomic.Int64
	watchdog *watchdog
	// task is the latest one, or nil.
	task atomic.Pointer[Task]
	// hasUserController is set once some process has asked for a RESTConfig.
	hasUserController atomic.Bool
	// undecided and refusal each end the run before its next step.
	undecided error
	refusal   atomic.Pointer[error]
}

func (w *World) begin() {
	w.server = apiserver.New(apiserver.MutableCSINodeAllocatableCount)
	w.specByName = map[string]*processSpec{}
	w.inbox.wake = make(chan struct{}, 1)
	w.user = w.newProcess(&processSpec{name: User})
	w.user.labelGoroutine()
	w.webhooks.apiServer = w.newProcess(&processSpec{name: "kube-apiserver"})
	w.webhooks.apiServer.dead.Store(true)
}

// end kills every process and lets their goroutines drain.
func (w *World) end() {
	for _, p := range w.incarnations {
		p.kill()
	}
	synctest.Wait()
	// The clock stops when the bubble's first goroutine returns, so goroutines that are sleeping need this time to wake
	// up and end.
	time.Sleep(time.Hour)
	synctest.Wait()
	for _, p := range w.incarnations {
		processByLabels.Delete(p.labelsID.Load())
	}
	if w.webhooks.release != nil {
		w.webhooks.release()
	}
	w.collectIfLarge()
}

// Server is the API server, for looking at objects without taking a step.
func (w *World) Server() *apiserver.Server { return w.server }

// Client is the user's client. Each write through it is one step, and a read takes none.
func (w *World) Client() kubernetes.Interface { return w.user.Client() }

// Trace is the steps taken so far. A Task may call it too.
func (w *World) Trace() trace.Trace {
	w.traceMu.Lock()
	defer w.traceMu.Unlock()
	return slices.Clip(w.trace)
}

// Now is the virtual time since the world began.
func (w *World) Now() time.Duration { return now() }

func now() time.Duration { return time.Since(tracedata.Epoch) }

// endOfTime is later than any run gets, and early enough for sums with it not to overflow.
const endOfTime = 100 * 365 * 24 * time.Hour

// after is the time at which d will have passed.
func after(d time.Duration) time.Duration { return now() + min(d, endOfTime) }

// Setup runs build with steps taken oldest first and marked as set-up, so that every run of
// a scenario starts from the same place.
func (w *World) Setup(build func()) {
	outer := w.setup
	w.setup = true
	defer func() { w.setup = outer }()
	build()
}

// Note records something that the scenario says, or does outside the API. It takes no time.
func (w *World) Note(verb, text string) {
	w.refuseTask()
	w.record(&trace.Step{Kind: trace.Note, Process: User, Verb: verb, Detail: text, Time: now()})
}

// Report records what the scenario did to a backend, with the next step. Unlike Note it may
// be called from Config.OnStep.
func (w *World) Report(effects ...trace.Effect) {
	w.unrecorded.Effects = append(w.unrecorded.Effects, effects...)
}

// Probe registers a function that finds out what has changed in a backend that does not report its effects. It is
// called after each step except notes, and while time passes.
func (w *World) Probe(changes func() []trace.Effect) { w.probes = append(w.probes, changes) }

// take applies one step, lets everything that follows from it happen, and records it.
func (w *World) take(step *trace.Step, apply func()) {
	w.refuseTask()
	w.checkStepLimit()
	step.N, step.Time = len(w.trace)+1, now()
	apply()
	w.quiesce()
	time.Sleep(w.stepDuration.current())
	w.quiesce()
	w.record(step)
}

func (w *World) record(step *trace.Step) {
	step.N, step.Setup = len(w.trace)+1, w.setup
	for _, changes := range w.probes {
		if step.Kind != trace.Note {
			w.Report(changes()...)
		}
	}
	extra := &w.unrecorded
	step.Served, step.Effects, step.Events, step.Logs = extra.Served, extra.Effects, extra.Events, extra.Logs
	step.Mutations = extra.Mutations
	w.unrecorded = trace.Step{}
	w.droppedLogs.Store(false)
	w.redactor.redact(step)
	w.traceMu.Lock()
	if len(w.trace) == cap(w.trace) {
		// append would grow the slice by only a quarter, and so copy a long trace about five times in all.
		w.trace = append(make(trace.Trace, 0, 2*len(w.trace)), w.trace...)
	}
	w.trace = append(w.trace, *step)
	w.traceMu.Unlock()
	byUserController := step.Kind == trace.APIRequest && w.hasUserController.Load() && w.isUserController(step.Process)
	w.loops.observe(step, byUserController)
	if byUserController {
		w.noteControllerWrite(step)
	}
	w.stepDuration.observe(step)
	limitGarbage(step.N)
	w.progress.observe(step, byUserController)
	w.searchProgress.observe(step, byUserController)
	if w.config.OnStep != nil {
		w.config.OnStep(&w.trace[len(w.trace)-1])
	}
}

// quiesce returns when nothing can happen until a step is taken or the clock moves. It wakes one goroutine at a time,
// which is what makes the inside of a process repeatable.
func (w *World) quiesce() {
	for {
		synctest.Wait()
		w.watchdog.reset()
		if killed := w.reap(); killed {
			continue
		}
		w.collect()
		if woke := w.wakeOne(); !woke {
			return
		}
	}
}

// wakeOne wakes the first of these that there is: a timer that is due, a goroutine at the gate, or an idle worker that
// has a key to work on. It reports whether there was any.
func (w *World) wakeOne() bool { return w.fireTimer() || w.openGate() || w.dispatch() }
