package render

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
)

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func leaseState(lease *coordinationv1.Lease) []string {
	return []string{labelled("held by ", holderOf(lease))}
}

func describeLease(was, is *coordinationv1.Lease) []string {
	switch before, after := holderOf(was), holderOf(is); {
	case before == after && was.Spec.RenewTime.Equal(is.Spec.RenewTime):
		return nil
	case before == after:
		return []string{"renewed"}
	case after == "":
		return []string{"given up by " + before}
	default:
		return []string{"held by " + after + labelled(", taken from ", before)}
	}
}

// onlyRenewsLease reports whether a step is a leader's routine renewal of its Lease, which the story leaves out.
func onlyRenewsLease(s *tracedata.Step) bool {
	if len(s.Changes) != 1 || failedOrInjected(s) || s.Process == string(names.User) {
		return false
	}
	was, wasLease := s.Changes[0].Before.(*coordinationv1.Lease)
	is, isLease := s.Changes[0].After.(*coordinationv1.Lease)
	return wasLease && isLease && holderOf(was) == holderOf(is) && !was.Spec.RenewTime.Equal(is.Spec.RenewTime)
}
