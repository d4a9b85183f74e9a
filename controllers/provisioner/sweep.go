package provisioner

import (
	"time"

	"github.com/kubernetes-csi/csi-lib-utils/slowset"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// sweepOnDemand makes idle time cheap. The library sweeps its set of infeasible claims ten times
// a second. Only a claim's own sync reads its entry, so that is when the sweep's work is done.
func sweepOnDemand(p *sim.Process, controller *library.ProvisionController) {
	period := sidecar.Field[time.Duration](p, controller, "slowSet", "resyncPeriod")
	queue := sidecar.Field[sidecar.Queue](p, controller, "claimQueue")
	*queue = sweepingQueue{*queue, *sidecar.Field[*slowset.SlowSet](p, controller, "slowSet"), *period}
	*period = 365 * 24 * time.Hour
}

type sweepingQueue struct {
	sidecar.Queue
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
