package sim

import (
	"slices"
	"sync"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// The world normally runs a handler as soon as its cache has changed, and a worker as soon as it has a key. client-go
// promises neither, and this file makes them late. The rest of the process goes on, so it keeps its Lease and its
// heartbeat.

// CanFreezeWorkers reports whether a process is alive, is not frozen in any way, and has made a work queue in this
// incarnation or an earlier one.
func (w *World) CanFreezeWorkers(name string) bool {
	p := w.unfrozen(name)
	return p != nil && p.spec.hasQueues.Load()
}

// CanFreezeHandlers is CanFreezeWorkers for informers.
func (w *World) CanFreezeHandlers(name string) bool {
	p := w.unfrozen(name)
	return p != nil && p.spec.hasInformers.Load()
}

// FreezeWorkers keeps a process's work queues from handing out keys until Thaw. Keys still gather, and a worker that
// has one finishes it. It reports false if the process is not running or is already frozen in any way.
func (w *World) FreezeWorkers(name string) bool { return w.freezePart(name, tracedata.Workers) }

// FreezeHandlers keeps a process's informers from notifying their handlers until Thaw. Their caches stay up to date. It
// reports false if the process is not running or is already frozen in any way.
func (w *World) FreezeHandlers(name string) bool { return w.freezePart(name, tracedata.Handlers) }

// PartlyFrozen reports whether a process is alive, and its workers or its handlers are frozen.
func (w *World) PartlyFrozen(name string) bool {
	p := w.alive(name)
	return p != nil && p.frozenPart != ""
}

func (w *World) unfrozen(name string) *Process {
	if p := w.alive(name); p != nil && !p.frozen() && p.frozenPart == "" {
		return p
	}
	return nil
}

func (w *World) freezePart(name, part string) bool {
	p := w.unfrozen(name)
	if p == nil {
		return false
	}
	w.take(&trace.Step{Kind: trace.Freeze, Process: name, Verb: "freeze", Detail: part}, func() {
		p.frozenPart = part
		if part == tracedata.Handlers {
			p.notifications.freeze()
		}
	})
	return true
}

func (w *World) thawPart(p *Process) {
	w.take(&trace.Step{Kind: trace.Thaw, Process: p.Name(), Verb: "thaw", Detail: p.frozenPart}, func() {
		w.admitItems(p.parkedQueues)
		p.frozenPart, p.parkedQueues = "", nil
		p.notifications.thaw(p)
	})
}

func (p *Process) workersFrozen() bool { return p.frozenPart == tracedata.Workers }

// park remembers a queue that was passed over because its workers are frozen.
func (p *Process) park(q *queue) {
	if !slices.Contains(p.parkedQueues, q) {
		p.parkedQueues = append(p.parkedQueues, q)
	}
}

// notificationBacklog holds what the informers of one process have yet to tell their handlers. It takes the place of
// the buffer in client-go's processorListener, which has no limit either.
type notificationBacklog struct {
	mu                 sync.Mutex
	frozen, delivering bool
	pending            []func()
}

// Active is also true while the backlog is being delivered, because a handler may block, and later notifications must
// not overtake it.
func (b *notificationBacklog) Active() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.frozen || b.delivering
}

func (b *notificationBacklog) Add(notify func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending = append(b.pending, notify)
}

func (b *notificationBacklog) freeze() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.frozen = true
}

func (b *notificationBacklog) thaw(p *Process) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.frozen = false
	if b.delivering || len(b.pending) == 0 {
		return
	}
	b.delivering = true
	p.Go(func() {
		for {
			// A notification may wake other goroutines, such as one that waits for the caches. They run first.
			p.waitAtGate("backlog")
			notify := b.next()
			if notify == nil || p.dead.Load() {
				return
			}
			notify()
		}
	})
}

// next removes the oldest notification. If none may be delivered, it ends the delivery and returns nil.
func (b *notificationBacklog) next() func() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.frozen || len(b.pending) == 0 {
		b.delivering = false
		return nil
	}
	notify := b.pending[0]
	b.pending[0], b.pending = nil, b.pending[1:]
	return notify
}
