package sim

import "time"

// Await makes Settle wait for work that the process does once a period on a timer of its own,
// until stop is called. As with a retry, Settle gives up after a period that brings nothing new.
func (p *Process) Await(reason string, period time.Duration) (stop func()) {
	tick := &timer{at: after(period), id: timerID{process: p, key: reason}}
	tick.fire = func() {
		tick.at += period
		p.world.setTimer(tick)
	}
	p.world.setTimer(tick)
	return func() {
		tick.cancelled = true
		p.world.post(func(m *mail) { m.rested = true })
	}
}
