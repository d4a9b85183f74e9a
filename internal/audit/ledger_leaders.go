package audit

import (
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/csisim/csisim/sim/trace"
)

// sidecars are the processes that may run in replicas.
var sidecars = []string{blameProvisioner, blameAttacher, blameResizer, blameSnapshotter, blameSnapshotController}

// withoutReplica gives "other.csi.io/attacher" for "other.csi.io/attacher-2". A user's "backup-2" keeps its name.
func withoutReplica(process string) string {
	base, ok := strings.CutSuffix(strings.TrimRight(process, "0123456789"), "-")
	if ok && slices.Contains(sidecars, base[strings.LastIndexByte(base, '/')+1:]) {
		return base
	}
	return process
}

func holdsLease(change trace.Change) bool {
	lease, ok := change.After.(*coordinationv1.Lease)
	return ok && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != ""
}

func (l *ledger) bookLease(change *trace.Change) {
	if holdsLease(*change) {
		l.leaders[withoutReplica(l.now.Process)] = l.now.Process
	}
}

// deposed reports whether another replica holds the Lease of a process.
func (l *ledger) deposed(process string) bool {
	leader := l.leaders[withoutReplica(process)]
	return leader != "" && leader != process
}

// forgetsAfter gives the first step after n at which a sidecar lost what one of its replicas knew.
func (l *ledger) forgetsAfter(n int, process string) int {
	return l.firstAfter(n, func(s *trace.Step) bool {
		if s.Process == process {
			return s.Kind == trace.Crash
		}
		return slices.ContainsFunc(s.Changes, holdsLease) && withoutReplica(s.Process) == withoutReplica(process)
	})
}
