package sim

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/csisim/csisim/sim/apiserver"
	"github.com/csisim/csisim/sim/trace"
)

// User is the process name of the scenario's own actions.
const User = "user"

// World is one run. Its methods belong to the scenario's goroutine.
type World struct {
	config Config
	server *apiserver.Server
	user   *Process
	parts  []*part
	named  map[string]*part
	lives  []*Process

	inbox inbox
	// waiting holds the steps that could be taken, oldest first.
	waiting []*waiting
	// vacated is waiting as it was before its first step was last taken.
	vacated []*waiting
	// ready holds the queues that may have an item for an idle worker.
	ready  []*queue
	turns  []turn
	timers timers
	rules  []*Rule
	pace   pace
	heap   headroom
	// batch counts the times that the inbox was emptied, and so dates waiting steps.
	batch atomic.Int64
	// happenings counts the batches that brought something worth stopping the clock for.
	happenings int
	// progress belongs to the latest Settle, and bystander to the latest Settling.
	progress, bystander progress
	setup               bool
	actions             int
	// syncs counts the keys that work queues have handed out.
	syncs int

	// aside gathers what is to be recorded with the current step.
	aside trace.Step
	// probes find out what backends have done.
	probes []func() []trace.Effect
	hidden hidden
	// traceMu lets Run read the trace of a world that it had to abandon.
	traceMu sync.Mutex
	trace   trace.Trace
	// writing is the number of the step whose write the server is making.
	writing   atomic.Int64
	pulse     atomic.Int64
	errands   errands
	undecided error
	refusal   atomic.Pointer[error]
}

func (w *World) begin() {
	w.server = apiserver.New(apiserver.MutableCSINodeAllocatableCount)
	w.named = map[string]*part{}
	w.inbox.wake = make(chan struct{}, 1)
	w.user = w.newProcess(&part{name: User})
	w.user.adopt()
}

// end kills every process and lets their goroutines drain.
func (w *World) end() {
	for _, p := range w.lives {
		p.kill()
	}
	synctest.Wait()
	// Sleepers need the clock, which stops with the bubble's last running goroutine.
	time.Sleep(time.Hour)
	synctest.Wait()
	for _, p := range w.lives {
		owners.Delete(p.label.Load())
	}
	w.heap.restore()
}

// Server is the API server, for looking at objects without taking a step.
func (w *World) Server() *apiserver.Server { return w.server }

// Client is the user's client. Each write through it is one step; reads are free.
func (w *World) Client() kubernetes.Interface { return w.user.Client() }

// Trace is the steps taken so far.
func (w *World) Trace() trace.Trace { return slices.Clip(w.trace) }

// Now is the virtual time since the world began.
func (w *World) Now() time.Duration { return now() }

func now() time.Duration { return time.Since(trace.Epoch) }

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
	w.record(&trace.Step{Kind: trace.Note, Process: User, Verb: verb, Detail: text, Time: now()})
}

// Report records what the scenario did to a backend, with the next step. Unlike Note it may
// be called from Config.OnStep.
func (w *World) Report(effects ...trace.Effect) {
	w.aside.Effects = append(w.aside.Effects, effects...)
}

// Probe asks, after each step but a note, what a backend that does not report has done.
func (w *World) Probe(changes func() []trace.Effect) { w.probes = append(w.probes, changes) }

// take applies one step, lets everything that follows from it happen, and records it.
func (w *World) take(step *trace.Step, apply func()) {
	w.checkStepLimit()
	step.N, step.Time = len(w.trace)+1, now()
	apply()
	w.quiesce()
	time.Sleep(w.pace.cost())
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
	step.Served, step.Effects, step.Events, step.Logs = w.aside.Served, w.aside.Effects, w.aside.Events, w.aside.Logs
	step.Mutations, w.aside = w.aside.Mutations, trace.Step{}
	w.hidden.scrub(step)
	w.traceMu.Lock()
	if len(w.trace) == cap(w.trace) {
		// append would add a quarter, and so copy a long trace five times over.
		w.trace = append(make(trace.Trace, 0, 2*len(w.trace)), w.trace...)
	}
	w.trace = append(w.trace, *step)
	w.traceMu.Unlock()
	foreign := len(step.Changes) > 0 && w.isForeign(step.Process)
	w.pace.observe(step)
	w.heap.adjust(step.N)
	w.progress.observe(step, foreign)
	w.bystander.observe(step, foreign)
	if w.config.OnStep != nil {
		w.config.OnStep(&w.trace[len(w.trace)-1])
	}
}

// quiesce returns when nothing can happen without a step or the clock. It wakes one
// goroutine at a time, which is what makes the inside of a process repeatable.
func (w *World) quiesce() {
	for {
		synctest.Wait()
		w.pulse.Add(1)
		if w.reap() {
			continue
		}
		w.collect()
		if !w.fireTimer() && !w.grantTurn() && !w.dispatch() {
			return
		}
	}
}
