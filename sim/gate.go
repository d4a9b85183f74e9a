package sim

import (
	"cmp"
	"slices"
)

// gateWaiter is a goroutine that waits until no other can run. The informers of a user's controller wait so before they
// call a handler, which keeps handlers from racing with each other and with workers.
type gateWaiter struct {
	process  *Process
	key      string
	released chan struct{}
}

// waitAtGate returns once all other goroutines are blocked. Waiters are released in the order of their keys, and those
// with the same key together.
func (p *Process) waitAtGate(key string) {
	waiter := gateWaiter{p, key, make(chan struct{})}
	p.world.post(func(m *inboxItems) { m.gateWaiters = append(m.gateWaiters, waiter) })
	select {
	case <-waiter.released:
	case <-p.ctx.Done():
	}
}

func compareGateWaiters(a, b gateWaiter) int {
	return cmp.Or(cmp.Compare(a.process.Name(), b.process.Name()), cmp.Compare(a.key, b.key))
}

// openGate releases the first waiters, and reports whether there were any.
func (w *World) openGate() bool {
	if len(w.gateWaiters) == 0 {
		return false
	}
	first := slices.MinFunc(w.gateWaiters, compareGateWaiters)
	w.gateWaiters = slices.DeleteFunc(w.gateWaiters, func(waiter gateWaiter) bool {
		if compareGateWaiters(waiter, first) != 0 {
			return false
		}
		close(waiter.released)
		return true
	})
	return true
}
