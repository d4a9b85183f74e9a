package sim

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/sim/internal/hooks"
	"github.com/csisim/csisim/sim/trace"
)

// Process is one incarnation of a named process, from its start until it crashes. Its memory is lost with it: once it
// has crashed, its calls fail and are not recorded.
type Process struct {
	world  *World
	spec   *processSpec
	ctx    context.Context
	cancel context.CancelFunc
	// labels are the profile labels of the process's goroutines, and labelsID is their key in processByLabels.
	labels   context.Context
	labelsID atomic.Uintptr
	started  time.Duration
	dead     atomic.Bool
	// sharesObjects is set by ShareWatchedObjects.
	sharesObjects atomic.Bool
	client        func() kubernetes.Interface
	server        atomic.Pointer[server]
	// queues counts the work queues that the process has made, to number them.
	queues atomic.Int32
	// freeze is nil unless the process is frozen.
	freeze       atomic.Pointer[freezeState]
	featureGates atomic.Pointer[map[featuregate.Feature]bool]
	// frozenPart is tracedata.Workers, tracedata.Handlers or empty. Only the scenario's goroutine uses it and
	// parkedQueues.
	frozenPart    string
	parkedQueues  []*queue
	notifications notificationBacklog
	// stale is the state that the first lists of the process show. It is zero if they are fresh.
	stale pastState
	// buckets are set before the process has a second goroutine.
	buckets []*tokenBucket
	// busy counts the work in progress that is not blocked on a step.
	busy atomic.Int32
	// cacheChecks, cleanups and onPeerChange are guarded by the inbox's lock.
	cleanups     []func()
	cacheChecks  []func()
	onPeerChange []func(name string)

	onDiscoveryChange atomic.Pointer[func()]
	// userController is nil unless the process runs a user's controller.
	userController atomic.Pointer[userController]

	lastError  atomic.Pointer[lastError]
	exitOnce   sync.Once
	exitReason trace.Failure
}

func (w *World) newProcess(spec *processSpec) *Process {
	p := &Process{world: w, spec: spec, started: now()}
	p.ctx, p.cancel = context.WithCancel(klog.NewContext(context.Background(), logger))
	p.labels = labelsFor(spec.name)
	p.client = sync.OnceValue(func() kubernetes.Interface { return w.server.Clientset(transport{p}) })
	spec.current.Store(p)
	w.incarnations = append(w.incarnations, p)
	return p
}

// Name is the process's name.
func (p *Process) Name() string { return p.spec.name }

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
		growStack()
		p.labelGoroutine()
		defer func() {
			if value := recover(); value != nil {
				p.panicked(value)
			}
		}()
		f()
	}()
}

// growStack gives a new goroutine the stack that an API call needs. Go would otherwise double it several times, and
// each time adjust dozens of frames.
//
//go:noinline
func growStack() {
	var frame [10 << 10]byte
	runtime.KeepAlive(&frame)
}

// GoUntraced runs f on a new goroutine, whose logs and those of its descendants are dropped.
func (w *World) GoUntraced(f func()) {
	p := w.newProcess(&processSpec{name: "untraced"})
	p.kill()
	p.Go(f)
}

// Busy keeps Settle waiting until done is called. It is for work that sleeps on timers that the world cannot see, such
// as a driver's handler.
func (p *Process) Busy() (done func()) {
	p.busy.Add(1)
	return sync.OnceFunc(func() {
		p.busy.Add(-1)
		p.world.post(func(m *inboxItems) { m.workEnded = true })
	})
}

func (p *Process) working() bool { return p.busy.Load() > 0 && !p.frozen() }

// Exit ends the process as os.Exit would, and does not return. The world starts it again
// after a container's back-off.
func (p *Process) Exit(reason string) {
	p.exit(trace.Failure{Code: "Exit", Message: reason})
	runtime.Goexit()
}

// panicked ends the process. The message is "panic: VALUE", and then two lines for each frame, innermost first: the
// function, and a tab with "FILE:LINE". That is part of the trace format, and the panic check reads it.
func (p *Process) panicked(value any) {
	var frames []string
	for _, frame := range hooks.PanicFrames() {
		frames = append(frames, frame.Function+"\n\t"+frame.Location)
	}
	p.exit(trace.Failure{Code: "Panic", Message: fmt.Sprintf("panic: %v\n%s", value, strings.Join(frames, "\n"))})
}

func (p *Process) exit(reason trace.Failure) {
	if p.dead.Load() {
		return
	}
	p.exitOnce.Do(func() {
		p.exitReason = reason
		p.world.post(func(m *inboxItems) { m.exits = append(m.exits, p) })
	})
}

// reap kills the processes that have exited, and reports whether there were any. This is left until all goroutines are
// blocked, because it would otherwise be a race how far the process's other goroutines got.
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
	var cleanups []func()
	p.world.post(func(m *inboxItems) { m.withdrawn, cleanups, p.cleanups = true, p.cleanups, nil })
	for _, cleanup := range cleanups {
		cleanup()
	}
}

// atExit is context.AfterFunc for the process's context and a function that does not block. It needs no goroutine.
func (p *Process) atExit(cleanup func()) {
	p.world.inbox.mu.Lock()
	dead := p.dead.Load()
	if !dead {
		p.cleanups = append(p.cleanups, cleanup)
	}
	p.world.inbox.mu.Unlock()
	if dead {
		cleanup()
	}
}

// Report writes a backend's effect into the trace. A backend outlives its driver, so this works after a crash too.
func (p *Process) Report(effect trace.Effect) {
	p.world.post(func(m *inboxItems) { m.effects = append(m.effects, effect) })
}
