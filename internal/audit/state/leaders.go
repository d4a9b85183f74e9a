package state

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

func writesLeaseHolder(change trace.Change) bool {
	lease, ok := change.After.(*coordinationv1.Lease)
	return ok && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity != ""
}

func (st *State) recordLease(change *trace.Change) {
	if writesLeaseHolder(*change) {
		st.leaders[withoutReplica(st.current.Process)] = st.current.Process
	}
}

// IsDeposed reports whether another replica holds the Lease of a process.
func (st *State) IsDeposed(process string) bool {
	leader := st.leaders[withoutReplica(process)]
	return leader != "" && leader != process
}

// MemoryLostAfter returns the first step after n at which a sidecar lost what one of its replicas had in memory,
// because that replica crashed or another became the leader.
func (st *State) MemoryLostAfter(n int, process string) int {
	return st.FirstAfter(n, func(s *trace.Step) bool {
		if s.Process == process {
			return s.Kind == trace.Crash
		}
		return slices.ContainsFunc(s.Changes, writesLeaseHolder) && withoutReplica(s.Process) == withoutReplica(process)
	})
}

// withoutReplica returns the name that all replicas of a process have in common.
func withoutReplica(process string) names.Process { return names.ParseProcess(process).WithReplica(0) }
