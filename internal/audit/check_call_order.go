package audit

import (
	"fmt"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var callOrder = invariant{
	Check: Check{
		Name: "call-order", Rule: "O1-O4, O7, O10, O12",
		Summary: "Calls follow the lifecycle: attach, stage, publish, and the reverse before a deletion.",
	},
	request: followsLifecycle, undecided: needsDistinctNodeIDs,
	noCase: "no volume was mounted, detached or deleted",
}

// forceDetachAfter is how long the attach-detach controller waits for a node that is not ready to unmount a volume.
const forceDetachAfter = 6 * time.Minute

// followsLifecycle judges a call by what must have happened before it is sent.
func followsLifecycle(au *auditor, c *state.Call) {
	switch {
	case c.Creates() || c.Resource().Disk().Aliased() || c.Operation() == state.Modify:
	case c.Operation() == state.ControllerExpand:
		waitsUntilOffline(au, c)
	case c.Operation() == state.NodeExpand:
		comesAfterMounting(au, c)
	case c.Undo():
		comesAfterUndoing(au, c)
	case c.Operation() != state.Attach:
		comesAfterPrerequisites(au, c)
	}
}

func waitsUntilOffline(au *auditor, c *state.Call) {
	au.countCase()
	inUse := inUseOffline(c)
	if inUse == nil {
		return
	}
	au.report(violation{
		blame: blameOf(c.Request().Process), cause: c.Method() + " of a volume in use",
		object: c.Key(), csiName: c.CSIName(), resource: inUse, call: c,
		message: fmt.Sprintf("%s was called while %s, though the driver expands only OFFLINE.", c.Method(), inUse),
		steps:   []int{inUse.PresentSince(), c.SentAt()},
	})
}

func comesAfterMounting(au *auditor, c *state.Call) {
	disk, node := c.Resource().Disk(), c.Resource().Node()
	au.countCase()
	if c.CSIName().Driver().SharesNodeIDs() ||
		disk.Find(state.AnyMount, func(res *state.Resource) bool {
			return res.Node() == node && res.LastAttemptSince(0) != nil
		}) != nil {
		return
	}
	au.report(violation{
		blame: names.BlameKubernetes, cause: c.Method() + " of a volume that is not mounted",
		object: c.Key(), csiName: c.CSIName(), resource: c.Resource(), call: c,
		message: fmt.Sprintf("%s of %s was called on %s, where it was never staged or published.",
			c.Method(), disk.ID(), node), steps: []int{c.SentAt()},
	})
}

func comesAfterPrerequisites(au *auditor, c *state.Call) {
	disk, d, node := c.Resource().Disk(), c.CSIName().Driver(), c.Resource().Node()
	publish, _ := c.Request().Request.(*csi.NodePublishVolumeRequest)
	// An inline volume has no PersistentVolume, and is only ever published.
	if disk.PV() == nil {
		return
	}
	require := func(before *state.Resource, verb string) {
		au.countCase()
		if before.LastSuccess() != nil && !before.LastSuccess().Undo() {
			return
		}
		if a := before.Attachment(); a != nil && (a.FinalizerForced() || au.UserTook(a.DeletedAt())) {
			return
		}
		au.report(violation{
			blame: names.BlameKubernetes, cause: c.Method() + " without " + verb,
			object: c.Key(), csiName: c.CSIName(), resource: before, call: c,
			message: fmt.Sprintf("%s of %s was called on %s with no successful %s in force.",
				c.Method(), disk.ID(), node, verb),
			steps: append(before.LastSuccess().Steps(), earlierAttempt(c), c.SentAt()),
		})
	}
	if d.Attaches() && au.AttachRequired(d.Name()) {
		require(disk.ResourceAt(state.Attach, node, ""), "ControllerPublishVolume")
	}
	if publish != nil && d.Stages() {
		require(disk.ResourceAt(state.Stage, node, publish.GetStagingTargetPath()), "NodeStageVolume")
	}
}

func comesAfterUndoing(au *auditor, c *state.Call) {
	disk, a := c.Resource().Disk(), c.Resource().Attachment()
	later := c.Operation().Later()
	held := func(res *state.Resource) bool {
		return res.IsKnownPresent() && (c.Operation() == state.Provision || res.Node() == c.Resource().Node())
	}
	au.countCase()
	blocker := disk.Find(later, held)
	if blocker == nil || c.Operation() == state.Attach && au.detachedByForce(c.Resource()) {
		return
	}
	found := violation{
		blame: blameOf(c.Request().Process), object: c.Key(), csiName: c.CSIName(), resource: blocker, call: c, causedBy: later,
		message: fmt.Sprintf("%s was called while %s.", c.Method(), blocker), steps: []int{blocker.PresentSince(), c.SentAt()},
	}
	found.cause = c.Method() + " of a mounted volume"
	if blocker.Operation() == state.Attach {
		found.cause = c.Method() + " of an attached volume"
	}
	if c.Operation() == state.Provision {
		// A deletion before the volume's release is the provisioner cleaning up after a bad answer from the driver.
		if !disk.ReleasedBefore(c) {
			found.causedBy |= state.Provision
		}
		a = disk.ResourceAt(state.Attach, blocker.Node(), "").Attachment()
		if disk.PV() != nil {
			found.steps = append(found.steps, disk.PV().ReleasedAt())
		}
	}
	if a != nil {
		if a.FinalizerForced() || au.UserTook(a.DeletedAt()) {
			return
		}
		// A sidecar that detaches for a deleted VolumeAttachment only does what Kubernetes asked for.
		found.steps = append(found.steps, a.DeletedAt())
		if a.DeletedAt() > 0 && blocker.Operation() != state.Attach {
			found.blame = names.BlameKubernetes
		}
	}
	au.report(found)
}

// detachedByForce reports whether Kubernetes was entitled to detach without waiting for the node to unmount. The
// controller's view of the node may lag, so it is enough that the node was unavailable at any time since the attach
// began.
func (au *auditor) detachedByForce(res *state.Resource) bool {
	a, node := res.Attachment(), au.Node(res.Node())
	if a == nil || a.DeletedAt() == 0 {
		return false
	}
	if node.Object() == nil || state.IsOutOfService(node.Object()) || node.UnavailableAt() >= a.CreatedAt() {
		return true
	}
	if state.IsReady(node.Object()) && node.NotReadyAt() < a.CreatedAt() {
		return false
	}
	latest := au.Step(a.DeletedAt()).Time - forceDetachAfter
	return node.Pods().Any(func(p *state.Pod) bool {
		return p.EndedAt() > 0 && au.Step(p.EndedAt()).Time <= latest && au.MayUse(p, res.Disk())
	})
}
