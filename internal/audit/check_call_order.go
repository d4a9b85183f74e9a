package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

var callOrder = invariant{
	Check: Check{
		Name: "call-order", Rule: "O1-O4, O7, O10, O12",
		Summary: "Calls follow the lifecycle: attach, stage, publish, and the reverse before a deletion.",
	},
	request: followsLifecycle, undecided: needsNodes,
	noCase: "no volume was mounted, detached or deleted",
}

// forceDetachAfter is how long a node that is not ready may keep a volume by saying that it is in use.
const forceDetachAfter = 6 * time.Minute

func followsLifecycle(l *ledger, c *call) {
	switch {
	case c.creates() || c.slot.disk.aliased || c.layer == modifyLayer:
	case c.layer == growLayer:
		waitsUntilOffline(l, c)
	case c.layer == nodeGrowLayer:
		comesAfterMounting(l, c)
	case c.undo:
		comesAfterUndoing(l, c)
	case c.layer != attachLayer:
		comesAfterMaking(l, c)
	}
}

func waitsUntilOffline(l *ledger, c *call) {
	l.judged()
	inUse := c.inUseOffline()
	if inUse == nil {
		return
	}
	l.file(incident{
		blame: blameOf(c.request.Process), cause: c.verb() + " of a volume in use", object: c.key(), family: c.family, slot: inUse, call: c,
		message: fmt.Sprintf("%s was called while %s, though the driver expands only OFFLINE.", c.verb(), inUse), steps: []int{inUse.made, c.sent},
	})
}

func comesAfterMounting(l *ledger, c *call) {
	k, node := c.slot.disk, c.slot.node
	l.judged()
	if c.family.driver.blurred || k.find(mountLayers, func(s *slot) bool { return s.node == node && s.askedSince(0, false) != nil }) != nil {
		return
	}
	l.file(incident{
		blame: blameKubernetes, cause: c.verb() + " of a volume that is not mounted", object: c.key(), family: c.family, slot: c.slot, call: c,
		message: fmt.Sprintf("%s of %s was called on %s, where it was never staged or published.", c.verb(), k.id, node), steps: []int{c.sent},
	})
}

func comesAfterMaking(l *ledger, c *call) {
	k, d, node := c.slot.disk, c.family.driver, c.slot.node
	publish, _ := c.request.Request.(*csi.NodePublishVolumeRequest)
	// An inline volume has no PersistentVolume, and is only ever published.
	if k.volume == nil {
		return
	}
	require := func(before *slot, verb string) {
		l.judged()
		if before.lastOK != nil && !before.lastOK.undo {
			return
		}
		if a := before.attachment; a != nil && (a.forced || l.byUser(a.deleted)) {
			return
		}
		l.file(incident{
			blame: blameKubernetes, cause: c.verb() + " without " + verb, object: c.key(), family: c.family, slot: before, call: c,
			message: fmt.Sprintf("%s of %s was called on %s with no successful %s in force.", c.verb(), k.id, node, verb),
			steps:   append(before.lastOK.steps(), earlierAttempt(c), c.sent),
		})
	}
	if d.attaches && l.attachRequired(d.name) {
		require(k.slotAt(attachLayer, node, ""), "ControllerPublishVolume")
	}
	if publish != nil && d.stages {
		require(k.slotAt(stageLayer, node, publish.GetStagingTargetPath()), "NodeStageVolume")
	}
}

func comesAfterUndoing(l *ledger, c *call) {
	k, a := c.slot.disk, c.slot.attachment
	// The layers are in the order of the lifecycle, so those above the call's must go first.
	above := allLayers &^ (c.layer<<1 - 1)
	held := func(s *slot) bool { return s.held() && (c.layer == volumeLayer || s.node == c.slot.node) }
	l.judged()
	blocker := k.find(above, held)
	if blocker == nil || c.layer == attachLayer && l.detachedByForce(c.slot) {
		return
	}
	i := incident{
		blame: blameOf(c.request.Process), object: c.key(), family: c.family, slot: blocker, call: c, follows: above,
		message: fmt.Sprintf("%s was called while %s.", c.verb(), blocker), steps: []int{blocker.made, c.sent},
	}
	i.cause = c.verb() + " of a mounted volume"
	if blocker.layer == attachLayer {
		i.cause = c.verb() + " of an attached volume"
	}
	if c.layer == volumeLayer {
		// A deletion that no release asked for is the provisioner's clean-up after a bad answer.
		if !k.releasedBy(c) {
			i.follows |= volumeLayer
		}
		a = k.slotAt(attachLayer, blocker.node, "").attachment
		if k.volume != nil {
			i.steps = append(i.steps, k.volume.released)
		}
	}
	if a != nil {
		if a.forced || l.byUser(a.deleted) {
			return
		}
		// A sidecar that acts on a deleted VolumeAttachment does as it was told.
		i.steps = append(i.steps, a.deleted)
		if a.deleted > 0 && blocker.layer != attachLayer {
			i.blame = blameKubernetes
		}
	}
	l.file(i)
}

// detachedByForce reports whether Kubernetes was entitled to detach without waiting for the
// node. Its view of the node may lag, so any trouble since the attach began counts.
func (l *ledger) detachedByForce(s *slot) bool {
	a, node := s.attachment, l.node(s.node)
	if a == nil || a.deleted == 0 {
		return false
	}
	if node.object == nil || outOfService(node.object) || node.troubled >= a.created {
		return true
	}
	if isReady(node.object) && node.unready < a.created {
		return false
	}
	latest := l.at(a.deleted).Time - forceDetachAfter
	return slices.ContainsFunc(node.pods, func(p *podRecord) bool {
		return p.ended > 0 && l.at(p.ended).Time <= latest && l.mayUse(p, s.disk)
	})
}
