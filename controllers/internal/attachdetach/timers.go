package attachdetach

import (
	"context"
	"strings"
	"time"

	"github.com/csisim/csisim/sim"
)

// An alarm is a reason to visit a volume again. Each has a timer of its own, because a
// settling world stops waiting for a timer that has already rung in vain.
type alarm string

const (
	pollAlarm    alarm = "poll"
	timeoutAlarm alarm = "timeout"
	backoffAlarm alarm = "backoff"
	loopAlarm    alarm = "loop"
	forceAlarm   alarm = "force"
	verifyAlarm  alarm = "verify"
)

var allAlarms = []alarm{pollAlarm, timeoutAlarm, backoffAlarm, loopAlarm, forceAlarm, verifyAlarm}

// alarms collects, during a visit to a volume, the earliest time for each reason.
type alarms map[alarm]time.Time

func (a alarms) ring(reason alarm, at time.Time) {
	if earlier, ok := a[reason]; !ok || at.Before(earlier) {
		a[reason] = at
	}
}

// pending reports whether a time is still to come, and if so asks for a visit then.
func (a alarms) pending(reason alarm, at time.Time) bool {
	if !time.Now().Before(at) {
		return false
	}
	a.ring(reason, at)
	return true
}

// timers stand in for the real reconciler's endless loop.
type timers struct {
	queue queue
	due   map[string]time.Time
}

func newTimers(p *sim.Process, reconciler queue) *timers {
	t := &timers{queue: newQueue(p), due: map[string]time.Time{}}
	p.Work(t.queue, 1, func(_ context.Context, key string) error {
		at, wanted := t.due[key]
		if left := time.Until(at); wanted && left > 0 {
			t.queue.AddAfter(key, left)
		} else if wanted {
			delete(t.due, key)
			_, volume, _ := strings.Cut(key, " ")
			reconciler.Add(volume)
		}
		return nil
	})
	return t
}

// set replaces a volume's alarms.
func (t *timers) set(volume string, next alarms) {
	for _, reason := range allAlarms {
		key := string(reason) + " " + volume
		if at, wanted := next[reason]; wanted {
			t.due[key] = at
			t.queue.AddAfter(key, time.Until(at))
		} else if _, ok := t.due[key]; ok {
			// A queue cannot cancel a timer, but an earlier one replaces it.
			delete(t.due, key)
			t.queue.AddAfter(key, time.Nanosecond)
		}
	}
}
