package sidecar

import (
	"time"

	"github.com/kubernetes-csi/csi-lib-utils/slowset"

	"github.com/csisim/csisim/sim"
)

// SweepOnDemand makes idle time cheap. A controller sweeps its set of infeasible claims ten times
// a second. Only a claim's own sync reads its entry, so that is when the sweep's work is done.
func SweepOnDemand(p *sim.Process, controller any) {
	period := Field[time.Duration](p, controller, "slowSet", "resyncPeriod")
	queue := Field[Queue](p, controller, "claimQueue")
	*queue = sweepingQueue{*queue, *Field[*slowset.SlowSet](p, controller, "slowSet"), *period}
	*period = 365 * 24 * time.Hour
}

type sweepingQueue struct {
	Queue
	set    *slowset.SlowSet
	period time.Duration
}

func (q sweepingQueue) Get() (string, bool) {
	key, closed := q.Queue.Get()
	if sinceSweep := time.Since(time.Now().Truncate(q.period)); q.set.TimeRemaining(key) < -sinceSweep {
		q.set.Remove(key)
	}
	return key, closed
}
