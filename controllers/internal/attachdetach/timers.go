package attachdetach

import (
	"context"
	"strings"
	"time"

	"github.com/csisim/csisim/sim"
)

// Upstream: none. The real reconciler needs no timers, because it runs ten times a second.

// A timerReason is a reason to reconcile a volume again. Each reason has a timer of its own, because Settle stops
// waiting for a timer that has already fired without any progress.
type timerReason string

const (
	pollTimer        timerReason = "poll"
	timeoutTimer     timerReason = "timeout"
	backoffTimer     timerReason = "backoff"
	loopTimer        timerReason = "loop"
	forceDetachTimer timerReason = "force"
	reportTimer      timerReason = "report"
	verifyTimer      timerReason = "verify"
)

var timerReasons = []timerReason{pollTimer, timeoutTimer, backoffTimer, loopTimer, forceDetachTimer, reportTimer, verifyTimer}

// wakeups collects, while a volume is reconciled, the earliest time at which each reason needs it reconciled again.
type wakeups map[timerReason]time.Time

func (a wakeups) add(reason timerReason, at time.Time) {
	if earlier, ok := a[reason]; !ok || at.Before(earlier) {
		a[reason] = at
	}
}

// waitUntil reports whether a time is still in the future, and if so asks for the volume to be reconciled then.
func (a wakeups) waitUntil(reason timerReason, at time.Time) bool {
	if !time.Now().Before(at) {
		return false
	}
	a.add(reason, at)
	return true
}

// timers queue each volume for the reconciler when one of its wakeups is due.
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

// set replaces all of a volume's timers.
func (t *timers) set(volume string, next wakeups) {
	for _, reason := range timerReasons {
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
