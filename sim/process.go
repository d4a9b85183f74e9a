package sim

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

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

// Process is one life of a named part of the world. Its memory dies with it: once it has
// crashed, its calls fail and leave no trace.
type Process struct {
	world   *World
	part    *part
	ctx     context.Context
	cancel  context.CancelFunc
	label   atomic.Uintptr
	labels  context.Context
	started time.Duration
	dead    atomic.Bool
	client  func() kubernetes.Interface
	server  atomic.Pointer[server]
	queues  atomic.Int32
	// busy counts work in progress that is not parked on a step.
	busy atomic.Int32

	exitOnce   sync.Once
	exitReason trace.Failure
}

// Add names a process and gives its main function, which runs at every start. The process
// lives on if main returns.
func (w *World) Add(name string, main func(*Process)) {
	if existing := w.named[name]; existing != nil {
		existing.main = main
		return
	}
	added := &part{name: name, main: main}
	w.parts = append(w.parts, added)
	// Processes look each other up while the world is still or they alone are running.
	w.inbox.mu.Lock()
	defer w.inbox.mu.Unlock()
	w.named[name] = added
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

// Crash kills a process, which stays down until Start. It reports false if it was not running.
func (w *World) Crash(name string) bool {
	if found := w.named[name]; found != nil && found.restart != nil {
		found.restart.cancelled = true
	}
	p := w.alive(name)
	if p != nil {
		w.take(&trace.Step{Kind: trace.Crash, Process: name, Verb: "crash", Fault: true}, p.kill)
	}
	return p != nil
}

func (w *World) launch(part *part) {
	if part.restart != nil {
		part.restart.cancelled = true
	}
	p := w.newProcess(part)
	p.Go(func() { part.main(p) })
}

func (w *World) newProcess(part *part) *Process {
	p := &Process{world: w, part: part, started: now()}
	p.ctx, p.cancel = context.WithCancel(klog.NewContext(context.Background(), logger))
	p.labels = labelsFor(part.name)
	p.client = sync.OnceValue(func() kubernetes.Interface { return w.server.Clientset(transport{p}) })
	part.current.Store(p)
	w.lives = append(w.lives, p)
	return p
}

// Name is the process's name.
func (p *Process) Name() string { return p.part.name }

// Context ends when the process dies. It carries the process's logger.
func (p *Process) Context() context.Context { return p.ctx }

// Client is the process's API client. Each request and each reply is a step.
func (p *Process) Client() kubernetes.Interface { return p.client() }

// Go runs f on a new goroutine. A panic in it ends the process, not the program.
func (p *Process) Go(f func()) {
	go func() {
		p.adopt()
		defer func() {
			if value := recover(); value != nil {
				p.panicked(value)
			}
		}()
		f()
	}()
}

// Busy keeps Settle waiting until done is called, for work that runs on timers of its own.
func (p *Process) Busy() (done func()) {
	p.busy.Add(1)
	return sync.OnceFunc(func() {
		p.busy.Add(-1)
		p.world.post(func(m *mail) { m.rested = true })
	})
}

func (p *Process) working() bool { return p.busy.Load() > 0 }

// Exit ends the process as os.Exit would, and does not return. The world starts it again
// after a container's back-off.
func (p *Process) Exit(reason string) {
	p.exit(trace.Failure{Code: "Exit", Message: reason})
	runtime.Goexit()
}

func (p *Process) panicked(value any) {
	p.exit(trace.Failure{Code: "Panic", Message: fmt.Sprintf("panic: %v\n%s", value, panicFrames(debug.Stack()))})
}

func (p *Process) exit(reason trace.Failure) {
	if p.dead.Load() {
		return
	}
	p.exitOnce.Do(func() {
		p.exitReason = reason
		p.world.post(func(m *mail) { m.exits = append(m.exits, p) })
		p.kill()
	})
}

func (p *Process) kill() {
	p.dead.Store(true)
	p.cancel()
	p.world.post(func(m *mail) { m.withdrawn = true })
}

// exitStep records that a process ended by itself, and arranges its next start.
func (w *World) exitStep(p *Process) *waiting {
	step := trace.Step{Kind: trace.Crash, Process: p.Name(), Verb: "crash", Detail: firstLine(p.exitReason.Message), Failure: &p.exitReason}
	return &waiting{step: step, urgent: true, apply: func(*trace.Failure) {
		part := p.part
		if part.delay == 0 || now()-p.started > 2*maxRestartDelay {
			part.delay = firstRestartDelay
		} else {
			part.delay = min(max(2*part.delay, crashLoopDelay), maxRestartDelay)
		}
		part.restart = &timer{at: now() + part.delay, id: timerID{process: w.user, key: part.name}, fire: func() {
			start := &waiting{step: trace.Step{Kind: trace.Start, Process: part.name, Verb: "start"}, urgent: true}
			start.apply = func(*trace.Failure) {
				if !w.Running(part.name) {
					w.launch(part)
				}
			}
			w.post(func(m *mail) { m.steps = append(m.steps, start) })
		}}
		w.setTimer(part.restart)
	}}
}

// Report writes a backend's effect into the trace. A backend outlives its driver, so this
// works after a crash too.
func (p *Process) Report(effect trace.Effect) {
	p.world.post(func(m *mail) { m.effects = append(m.effects, effect) })
}
