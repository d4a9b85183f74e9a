package audit

import (
	"fmt"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

var attachmentMismatch = invariant{
	Check: Check{
		Name: "attachment-mismatch", Rule: "K3, O11",
		Summary: "What the backend has attached has a VolumeAttachment; at rest, one that says attached is right.",
	},
	transition: attachesOnlyWithObject, write: objectOutlastsAttachment,
	rest: attachedMeansAttached, undecided: needsDistinctNodeIDs,
	noCase: "no volume was attached",
}

func attachesOnlyWithObject(au *auditor, t state.Transition) {
	a := t.Attachment()
	if t.Operation() != state.Attach || t.Undo() || t.Inferred() || a != nil && a.FinalizerForced() {
		return
	}
	au.countCase()
	if a != nil && a.RemovedAt() == 0 {
		return
	}
	found := violation{
		blame: names.Driver, cause: "a volume was attached with no VolumeAttachment",
		object: t.Key(), csiName: t.Disk().CSIName(), resource: t.Resource(),
		causedBy: state.Attach, steps: []int{au.Current().N},
		message: fmt.Sprintf("Now %s, but there is no VolumeAttachment, so nothing will detach it.", t.Resource()),
	}
	if asked := t.LastAttemptSince(0); asked != nil {
		found.blame, found.call, found.steps = names.Attacher, asked, append(found.steps, asked.SentAt())
		if asked.FromDeposedLeader() {
			found.message += " The call came from " + asked.Request().Process + ", which had lost its Lease."
		}
	}
	if a != nil {
		found.steps = append(found.steps, a.RemovedAt())
	}
	au.report(found)
}

func objectOutlastsAttachment(au *auditor, change *trace.Change) {
	if _, ok := change.Before.(*storagev1.VolumeAttachment); !ok || change.After != nil || state.IsByUser(au.Current()) {
		return
	}
	a := au.VolumeAttachment(change.Object.Name)
	if a == nil || a.FinalizerForced() || a.Resource() == nil {
		return
	}
	au.countCase()
	res := a.Resource()
	if !res.IsPresent() {
		return
	}
	au.report(violation{
		blame: names.Attacher, cause: "a VolumeAttachment went while its volume was attached",
		object: res.Key(), csiName: res.Disk().CSIName(), resource: res,
		causedBy: state.Attach,
		steps:    append(res.LastUndoSince(res.PresentSince()).Steps(), res.PresentSince(), a.DeletedAt(), au.Current().N),
		message:  fmt.Sprintf("%s is gone while %s, so nothing will detach it.", a.Ref(), res),
	})
}

func attachedMeansAttached(au *auditor) {
	for a := range au.VolumeAttachments().All() {
		res := a.Resource()
		if res == nil || a.DeletedAt() > 0 || !a.Status.Attached || au.UserTook(a.WrittenAt()) {
			continue
		}
		name := res.Disk().CSIName()
		if !name.Driver().Attaches() || res.ExternalChangeAt() >= max(res.ChangedAt(), 1) ||
			res.Disk().IsDeleted() || au.HasRunningCall(name) {
			continue
		}
		au.countCase()
		if res.PresentSince() > 0 {
			continue
		}
		found := violation{
			blame: names.Attacher, cause: "a VolumeAttachment says attached but the volume is not",
			object: res.Key(), csiName: name, resource: res,
			causedBy: state.Attach, steps: []int{a.CreatedAt(), a.WrittenAt(), res.ChangedAt()},
			message: fmt.Sprintf("%s says that volume %s is attached to %s, but in the backend it is not.",
				a.Ref(), res.Disk().ID(), res.Node()),
		}
		if asked := res.LastUndoSince(0); res.ChangedAt() > 0 &&
			(asked == nil || asked.EndedAt() > 0 && asked.EndedAt() < res.ChangedAt()) {
			found.blame, found.cause = names.Driver, "a volume was detached unasked"
		}
		au.report(found)
	}
}
