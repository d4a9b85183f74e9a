package audit

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim/trace"
)

// The resizer took up the claim again while its cache lacked the status that it had written: not yet there, or overwritten.
func showsDoubleModify(l *ledger, i *incident) bool {
	c := i.call
	if c.layer != modifyLayer || c.slot.disk.volume == nil {
		return false
	}
	done := l.firstAfter(c.slot.lastOK.heard, func(s *trace.Step) bool {
		if s.Process != c.request.Process || s.Verb != "patch-status" || len(s.Changes) == 0 {
			return false
		}
		claim, ok := s.Changes[0].After.(*corev1.PersistentVolumeClaim)
		return ok && claim.Spec.VolumeName == c.slot.disk.volume.Name && claim.Status.ModifyVolumeStatus == nil
	})
	return done > 0 && (l.lagsOwnWrite(done) || l.lateReply(blameResizer, l.at(done).Object, done) > 0)
}

// The answer to the resizer's own patch replaced the claim's last version in its cache.
func showsOverwrittenClaim(l *ledger, i *incident) bool {
	return i.claim != nil && l.lateReply(blameResizer, i.claim.ref, i.claim.written) > 0
}

// The resizer reads no OFFLINE capability. It asks, and leaves it to the driver to refuse a volume in use.
func showsExpansionInUse(_ *ledger, i *incident) bool { return i.call.layer == growLayer }
