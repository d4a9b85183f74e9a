package sim

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// foreignQuiet is how long a foreign process must have brought nothing new to count as settled.
	// It covers a reflector's longest back-off, a change of leader, and a requeue after a minute.
	foreignQuiet = 65 * time.Second
	// foreignStartup is enough for the polls by which client-go waits for its caches.
	foreignStartup = time.Second
	// longestBackoff is that of client-go's and controller-runtime's default rate limiters.
	longestBackoff = 1000 * time.Second
	// rewrites is how often the same write of a foreign process counts as something new.
	rewrites = 20
)

// foreign is the extra state of a process that runs a user's controller. Its informers and work
// queues are client-go's own, whose timers the world cannot see.
type foreign struct {
	// stuck says that it died while it waited for its caches, and cannot stop before they fill.
	stuck atomic.Bool

	mu sync.Mutex
	// failingSince and failedAt span its latest streak of errors.
	failingSince, failedAt time.Duration
	// drawn counts the random bytes that it has asked for.
	drawn uint64
}

// RunController makes this the process of a controller that knows nothing of the simulation, and
// runs its main function. Every request made with config is a step. An error ends the process.
func (p *Process) RunController(main func(ctx context.Context, config *rest.Config) error) {
	p.foreign.Store(&foreign{})
	freshProgram(p)
	config := &rest.Config{
		Host: "http://csisim.invalid", UserAgent: p.Name(), QPS: -1,
		Transport: roundTripper{p, p.world.server.Handler(foreignTransport{transport{p}})},
	}
	if err := main(mainContext{p.ctx, p}, config); err != nil {
		p.Exit(err.Error())
	}
}

func (w *World) isForeign(name string) bool {
	p := w.alive(name)
	return p != nil && p.foreign.Load() != nil
}

// failed notes an error, after which a retry may be waiting.
func (f *foreign) failed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failedAt == 0 || now() > f.retryBy() {
		f.failingSince = now()
	}
	f.failedAt = now()
}

// retryBy is the latest time for the next retry: a back-off that doubles waits as long as it has been failing.
func (f *foreign) retryBy() time.Duration {
	return f.failedAt + min(f.failedAt-f.failingSince, longestBackoff) + foreignQuiet
}

// foreignWork is the time up to which a foreign process may yet do something new.
func (w *World) foreignWork(p *progress) (until time.Duration) {
	for _, life := range w.lives {
		f := life.foreign.Load()
		switch {
		case f == nil || life.dead.Load():
		case w.setup:
			until = max(until, life.started+foreignStartup)
		default:
			until = max(until, p.last+foreignQuiet, life.started+foreignQuiet)
			f.mu.Lock()
			// A retry that failed well after the last new step has had its turn.
			if f.failedAt > 0 && f.failedAt < p.last+time.Second {
				until = max(until, f.retryBy())
			}
			f.mu.Unlock()
		}
	}
	return until
}

// foreignRetries reports whether a foreign process has failed lately enough to be trying again.
func (p *Process) foreignRetries() bool {
	f := p.foreign.Load()
	if f == nil || p.dead.Load() {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failedAt > 0 && now() < f.retryBy()
}

// turn is a goroutine that waits until nothing else can run.
type turn struct {
	process *Process
	key     string
	granted chan struct{}
}

// awaitTurn returns once the world is still. Turns go in the order of their keys, and those with the same key together.
func (p *Process) awaitTurn(key string) {
	t := turn{p, key, make(chan struct{})}
	p.world.post(func(m *mail) { m.turns = append(m.turns, t) })
	select {
	case <-t.granted:
	case <-p.ctx.Done():
	}
}

func compareTurns(a, b turn) int {
	return cmp.Or(cmp.Compare(a.process.Name(), b.process.Name()), cmp.Compare(a.key, b.key))
}

// grantTurn reports whether anything was waiting for its turn.
func (w *World) grantTurn() bool {
	if len(w.turns) == 0 {
		return false
	}
	first := slices.MinFunc(w.turns, compareTurns)
	w.turns = slices.DeleteFunc(w.turns, func(t turn) bool {
		if compareTurns(t, first) != 0 {
			return false
		}
		close(t.granted)
		return true
	})
	return true
}
