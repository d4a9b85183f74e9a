package nodelifecycle

import (
	"context"
	"time"
)

// Upstream: none. This file replaces polling loops and timers with deadlines that the simulator knows of.

// deadlines adds keys to a queue at set times. Unlike with AddAfter, a deadline can be cancelled, so that Settle does
// not wait for an eviction that is no longer due.
type deadlines struct {
	timers queue
	byKey  map[string]time.Time
}

func (c *shared) newDeadlines(target queue) *deadlines {
	d := &deadlines{timers: c.newQueue(), byKey: map[string]time.Time{}}
	c.process.Work(d.timers, 1, func(_ context.Context, timer string) error {
		key := timer[len(timerLayout):]
		if d.passed(key) {
			target.Add(key)
		}
		return nil
	})
	return d
}

const timerLayout = "2006-01-02 15:04:05.000000000 "

// timerName differs for each deadline of a key. Otherwise Settle would take the second deadline for a retry, and not
// wait for it.
func timerName(key string, at time.Time) string { return at.Format(timerLayout) + key }

// set gives key a deadline, unless it has one.
func (d *deadlines) set(key string, at time.Time) {
	if _, ok := d.byKey[key]; ok {
		return
	}
	d.byKey[key] = at
	if wait := time.Until(at); wait > 0 {
		d.timers.AddAfter(timerName(key, at), wait)
	}
}

func (d *deadlines) passed(key string) bool {
	at, ok := d.byKey[key]
	return ok && !at.After(time.Now())
}

// clear forgets key's deadline, and reports whether it was still to come.
func (d *deadlines) clear(key string) bool {
	at := d.byKey[key]
	delete(d.byKey, key)
	if !at.After(time.Now()) {
		return false
	}
	// A queue cannot cancel a timer, but an earlier one replaces it.
	d.timers.AddAfter(timerName(key, at), time.Nanosecond)
	return true
}

// setIf keeps a deadline for as long as it is needed.
func (d *deadlines) setIf(needed bool, key string, at time.Time) {
	if needed {
		d.set(key, at)
	} else {
		d.clear(key)
	}
}
