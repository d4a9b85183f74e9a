package sim

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// A process that exits by itself is started again as a container would be.
const (
	firstRestartDelay = time.Second
	crashLoopDelay    = 10 * time.Second
	maxRestartDelay   = 5 * time.Minute
)

// part is a named place in the world, filled by one Process after another.
type part struct {
	name    string
	main    func(*Process)
	current atomic.Pointer[Process]
	restart *timer
	delay   time.Duration
}

// Add names a process and gives its main function, which runs at every start. The process
// lives on if main returns.
func (w *World) Add(name string, main func(*Process)) {
	if existing := w.named[name]; existing != nil {
		existing.main = main
		if !slices.Contains(w.parts, existing) {
			w.parts = append(w.parts, existing)
		}
		return
	}
	added := &part{name: name, main: main}
	w.parts = append(w.parts, added)
	// Processes look each other up while the world is still or they alone are running.
	w.inbox.mu.Lock()
	defer w.inbox.mu.Unlock()
	w.named[name] = added
}

// Remove forgets a process that has been crashed for good.
func (w *World) Remove(name string) {
	w.parts = slices.DeleteFunc(w.parts, func(p *part) bool { return p.name == name })
}

// Processes lists the names that were added, in that order.
func (w *World) Processes() []string {
	names := make([]string, len(w.parts))
	for i, part := range w.parts {
		names[i] = part.name
	}
	return names
}

// Running reports whether a process is alive.
func (w *World) Running(name string) bool { return w.alive(name) != nil }

func (w *World) alive(name string) *Process {
	w.inbox.mu.Lock()
	found := w.named[name]
	w.inbox.mu.Unlock()
	if found == nil {
		return nil
	}
	if p := found.current.Load(); p != nil && !p.dead.Load() {
		return p
	}
	return nil
}

// Start starts a process, and reports false if it is unknown or already running.
func (w *World) Start(name string) bool {
	found := w.named[name]
	if found == nil || w.Running(name) {
		return false
	}
	w.take(&trace.Step{Kind: trace.Start, Process: name, Verb: "start"}, func() { w.launch(found) })
	return true
}

// StartSoon makes the start of a process the next step. Unlike Start it may be called
// from Config.OnStep.
func (w *World) StartSoon(name string) {
	start := &waiting{step: trace.Step{Kind: trace.Start, Process: name, Verb: "start"}, urgent: true}
	start.apply = func(*trace.Failure) {
		if !w.Running(name) {
			w.launch(w.named[name])
		}
	}
	w.happenings++
	w.admit([]*waiting{start})
}

// Crash kills a process, which stays down until Start. It reports false if it was not running.
func (w *World) Crash(name string) bool {
	if found := w.named[name]; found != nil && found.restart != nil {
		found.restart.cancelled = true
	}
	p := w.alive(name)
	if p != nil {
		w.take(&trace.Step{Kind: trace.Crash, Process: name, Verb: "crash", Fault: true}, func() {
			p.kill()
			w.announce(name)
		})
	}
	return p != nil
}

func (w *World) launch(part *part) {
	if part.restart != nil {
		part.restart.cancelled = true
	}
	p := w.newProcess(part)
	p.Go(func() { part.main(p) })
	w.announce(part.name)
}

// exitStep records that a process ended by itself, and arranges its next start.
func (w *World) exitStep(p *Process) *waiting {
	step := trace.Step{Kind: trace.Crash, Process: p.Name(), Verb: "crash", Detail: firstLine(p.exitReason.Message), Failure: &p.exitReason}
	return &waiting{step: step, urgent: true, apply: func(*trace.Failure) {
		part := p.part
		w.announce(part.name)
		if part.delay == 0 || now()-p.started > 2*maxRestartDelay {
			part.delay = firstRestartDelay
		} else {
			part.delay = min(max(2*part.delay, crashLoopDelay), maxRestartDelay)
		}
		part.restart = &timer{at: now() + part.delay, id: timerID{process: w.user, key: part.name}, fire: func() { w.StartSoon(part.name) }}
		w.setTimer(part.restart)
	}}
}

// OnPeerChange calls notice, which must not block, whenever a process starts, dies, freezes or
// thaws. It stands in for what would otherwise be endless steps: heartbeats, and watching for sockets.
func (p *Process) OnPeerChange(notice func(name string)) {
	p.world.post(func(*mail) { p.onPeerChange = append(p.onPeerChange, notice) })
}

func (w *World) announce(name string) {
	for _, p := range w.lives {
		w.inbox.mu.Lock()
		listeners := p.onPeerChange
		w.inbox.mu.Unlock()
		for _, notice := range listeners {
			if !p.dead.Load() {
				notice(name)
			}
		}
	}
}
