package sidecar

import (
	"time"

	"github.com/kubernetes-csi/csi-lib-utils/slowset"

	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - csi-lib-utils/slowset/slowset.go: Run, removeAllExpired
//
// Differs on purpose: upstream removes expired claims from its set of infeasible claims ten times a second, which
// would make idle virtual time expensive. Here a claim's entry is removed when a worker takes that claim from the
// queue, if a sweep would have removed it by then. Only the claim's own sync reads the entry, so the result is the
// same.

// SweepOnDemand replaces the periodic sweep of a new controller's slow set. Call it after ReplaceQueue.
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
