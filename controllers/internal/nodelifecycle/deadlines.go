package nodelifecycle

import (
	"context"
	"time"
)

// deadlines puts keys into a queue at set times. Unlike AddAfter it can take that back, so
// that a settling world does not wait for an eviction that was called off.
type deadlines struct {
	timers queue
	byKey  map[string]time.Time
}

func (c *cluster) newDeadlines(target queue) *deadlines {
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

// timerName differs for each deadline of a key, or Settle would take the second for a retry.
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
