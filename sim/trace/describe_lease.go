package trace

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

const renewed = "renewed"

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func describeLease(was, is *coordinationv1.Lease) []string {
	switch before, after := holderOf(was), holderOf(is); {
	case before == after && was.Spec.RenewTime.Equal(is.Spec.RenewTime):
		return nil
	case before == after:
		return []string{renewed}
	case after == "":
		return []string{"given up by " + before}
	default:
		return []string{"held by " + after + labelled(", taken from ", before)}
	}
}

// renewsLease reports whether all that a step did was to say that a leader is alive.
func renewsLease(s *Step) bool {
	if len(s.Changes) != 1 || s.troubled() || s.Process == "user" {
		return false
	}
	phrases := describeAs(s.Changes[0].Before, s.Changes[0].After, describeLease)
	return len(phrases) == 1 && phrases[0] == renewed
}
