package sim

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim/trace"
)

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
	sharing atomic.Bool
	client  func() kubernetes.Interface
	server  atomic.Pointer[server]
	queues  atomic.Int32
	frost   atomic.Pointer[frost]
	// busy counts work in progress that is not parked on a step.
	busy atomic.Int32
	// onPeerChange and cacheChecks are guarded by the inbox's lock.
	cacheChecks  []func()
	onPeerChange []func(name string)

	onDiscoveryChange atomic.Pointer[func()]
	// foreign is set if the process runs a user's controller.
	foreign atomic.Pointer[foreign]

	lastWords  atomic.Pointer[lastWords]
	exitOnce   sync.Once
	exitReason trace.Failure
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

// ClientWithin is like Client, but its calls end with ctx. Client ignores the context of a call.
func (p *Process) ClientWithin(ctx context.Context) kubernetes.Interface {
	return p.world.server.Clientset(boundTransport{transport{p}, ctx})
}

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

func (p *Process) working() bool { return p.busy.Load() > 0 && !p.frozen() }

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
	})
}

// reap kills the processes that have exited, and reports whether there were any. It waits for a
// still moment, or how far their other goroutines got would be a race.
func (w *World) reap() (reaped bool) {
	w.inbox.mu.Lock()
	exits := slices.Clone(w.inbox.exits)
	w.inbox.mu.Unlock()
	for _, p := range exits {
		if !p.dead.Load() {
			p.kill()
			reaped = true
		}
	}
	return reaped
}

func (p *Process) kill() {
	p.dead.Store(true)
	p.cancel()
	p.world.post(func(m *mail) { m.withdrawn = true })
}

// Report writes a backend's effect into the trace. A backend outlives its driver, so this
// works after a crash too.
func (p *Process) Report(effect trace.Effect) {
	p.world.post(func(m *mail) { m.effects = append(m.effects, effect) })
}
