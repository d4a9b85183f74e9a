package audit

import (
	"fmt"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/sim/trace"
)

var attachmentMismatch = invariant{
	Check: Check{
		Name: "attachment-mismatch", Rule: "K3, O11",
		Summary: "What the backend has attached has a VolumeAttachment; at rest, one that says attached is right.",
	},
	effect: attachesOnlyWithObject, write: objectOutlastsAttachment, rest: attachedMeansAttached, undecided: needsNodes,
	noCase: "no volume was attached",
}

func attachesOnlyWithObject(l *ledger, t transition) {
	a := t.attachment
	if t.layer != attachLayer || t.undo || t.inferred || a != nil && a.forced {
		return
	}
	l.judged()
	if a != nil && a.removed == 0 {
		return
	}
	i := incident{
		blame: blameDriver, cause: "a volume was attached with no VolumeAttachment", object: t.key(), family: t.disk.family, slot: t.slot,
		follows: attachLayer, steps: []int{l.now.N},
		message: fmt.Sprintf("Now %s, but there is no VolumeAttachment, so nothing will detach it.", t.slot),
	}
	if asked := t.askedSince(0, false); asked != nil {
		i.blame, i.call, i.steps = blameAttacher, asked, append(i.steps, asked.sent)
		if asked.late {
			i.message += " The call came from " + asked.request.Process + ", which had lost its Lease."
		}
	}
	if a != nil {
		i.steps = append(i.steps, a.removed)
	}
	l.file(i)
}

func objectOutlastsAttachment(l *ledger, change *trace.Change) {
	if _, ok := change.Before.(*storagev1.VolumeAttachment); !ok || change.After != nil || l.now.Process == blameUser {
		return
	}
	a := l.attachments.named("", change.Object.Name)
	if a == nil || a.forced || a.slot == nil {
		return
	}
	l.judged()
	s := a.slot
	if !s.standing() {
		return
	}
	l.file(incident{
		blame: blameAttacher, cause: "a VolumeAttachment went while its volume was attached", object: s.key(), family: s.disk.family, slot: s,
		follows: attachLayer, steps: append(s.askedSince(s.made, true).steps(), s.made, a.deleted, l.now.N),
		message: fmt.Sprintf("%s is gone while %s, so nothing will detach it.", a.ref, s),
	})
}

func attachedMeansAttached(l *ledger) {
	for _, a := range l.attachments.all {
		s := a.slot
		if s == nil || a.deleted > 0 || !a.Status.Attached || l.byUser(a.written) {
			continue
		}
		f := s.disk.family
		if !f.driver.attaches || s.outside >= max(s.changed, 1) || s.disk.gone() || l.busy(f) {
			continue
		}
		l.judged()
		if s.made > 0 {
			continue
		}
		i := incident{
			blame: blameAttacher, cause: "a VolumeAttachment says attached but the volume is not", object: s.key(), family: f, slot: s,
			follows: attachLayer, steps: []int{a.created, a.written, s.changed},
			message: fmt.Sprintf("%s says that volume %s is attached to %s, but in the backend it is not.", a.ref, s.disk.id, s.node),
		}
		if asked := s.askedSince(0, true); s.changed > 0 && (asked == nil || asked.ended > 0 && asked.ended < s.changed) {
			i.blame, i.cause = blameDriver, "a volume was detached unasked"
		}
		l.file(i)
	}
}
