package audit

import (
	"fmt"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var multiAttach = invariant{
	Check: Check{Name: "multi-attach", Rule: "O6, D5",
		Summary: "A single-node volume is not published, or possibly published, to two nodes."},
	request: asksForOneNode, transition: attachesToOneNode, undecided: needsDistinctNodeIDs,
	noCase: "no single-node volume was asked for on a second node",
}

// asksForOneNode judges Kubernetes, which is wrong to ask for a second node even if the driver refuses.
func asksForOneNode(au *auditor, c *state.Call) {
	disk, own := c.Resource().Disk(), c.Resource().Attachment()
	if !c.SingleNode() || disk.Aliased() || own == nil || au.UserTook(own.CreatedAt()) {
		return
	}
	if disk.Find(state.Attach, func(res *state.Resource) bool { return res != c.Resource() && res.Calls().Len() > 0 }) != nil {
		au.countCase()
	}
	other := disk.Find(state.Attach, func(res *state.Resource) bool {
		if res == c.Resource() || res.Attachment() == nil ||
			res.Attachment().FinalizerForced() || au.UserTook(res.Attachment().CreatedAt()) {
			return false
		}
		return res.IsPresent() || res.CallThatMayCreate() != nil
	})
	// If two nodes compete, the VolumeAttachment that was created later should have waited.
	if other == nil || other.Attachment().CreatedAt() > own.CreatedAt() {
		return
	}
	status := "may be"
	if other.IsPresent() {
		status = "is"
	}
	au.report(violation{
		blame: names.BlameKubernetes, cause: "a second node was asked for before the first let go",
		object: disk.Key(), csiName: c.CSIName(), resource: other, call: c,
		causedBy: state.Attach,
		steps: append(other.CallThatMayCreate().Steps(), other.Attachment().FailedAt(),
			other.Attachment().DeletedAt(), own.CreatedAt(), c.SentAt()),
		message: fmt.Sprintf("Kubernetes asked to attach the single-node volume %s to %s while it %s still attached to %s.",
			disk.ID(), c.Resource().Node(), status, other.Node()),
	})
}

func attachesToOneNode(au *auditor, t state.Transition) {
	if t.Operation() != state.Attach || t.Undo() {
		return
	}
	c := t.LastAttemptSince(0)
	if c == nil || !c.SingleNode() {
		return
	}
	other := t.Disk().Find(state.Attach, func(res *state.Resource) bool {
		return res != t.Resource() && res.IsPresent() && (!t.Inferred() || res.LastUndoSince(res.PresentSince()) == nil)
	})
	if other != nil {
		au.report(violation{
			blame: names.Driver, cause: "a single-node volume was attached to two nodes",
			object: t.Disk().Key(), steps: []int{other.PresentSince(), c.SentAt(), au.Current().N},
			message: fmt.Sprintf("The single-node volume %s is attached to both %s and %s. "+
				"ControllerPublishVolume must refuse with FailedPrecondition.",
				t.Disk().ID(), other.Node(), t.Node()),
		})
	}
}
