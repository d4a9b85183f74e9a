package audit

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// The resizer synced the claim again while its cache lacked the status that it had written, because that had not
// arrived yet or had been overwritten.
func matchesDoubleModify(au *auditor, found *violation) bool {
	c := found.call
	if c.Operation() != state.Modify || c.Resource().Disk().PV() == nil {
		return false
	}
	done := au.FirstAfter(c.Resource().LastSuccess().RepliedAt(), func(s *trace.Step) bool {
		if s.Process != c.Request().Process || s.Verb != "patch-status" || len(s.Changes) == 0 {
			return false
		}
		claim, ok := s.Changes[0].After.(*corev1.PersistentVolumeClaim)
		return ok && claim.Spec.VolumeName == c.Resource().Disk().PV().Name && claim.Status.ModifyVolumeStatus == nil
	})
	return done > 0 && (au.cacheLagsOwnWrite(done) || au.lateReply(names.Resizer, au.Step(done).Object, done) > 0)
}

// The answer to the resizer's own patch replaced the claim's last version in its cache.
func matchesOverwrittenClaim(au *auditor, found *violation) bool {
	return found.claim != nil && au.lateReply(names.Resizer, found.claim.Ref(), found.claim.WrittenAt()) > 0
}

// The resizer reads no OFFLINE capability. It asks, and leaves it to the driver to refuse a volume in use.
func matchesExpansionInUse(_ *auditor, found *violation) bool {
	return found.call.Operation() == state.ControllerExpand
}
