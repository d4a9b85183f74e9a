package audit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
)

var notIdempotent = invariant{
	Check: Check{
		Name: "not-idempotent", Rule: "D1, D2, D4-D6, D8, D9, D12-D14, K2",
		Summary: "Repeating a call that succeeded gives an equivalent answer and has no new effect.",
	},
	served: sameAnswerAgain, effect: noEffectAgain,
	noCase: "no call that had succeeded was repeated",
}

// repeats gives the successful call that c repeats, if nothing since could change the answer.
func (c *call) repeats() *call {
	first := c.slot.lastOK
	if first == nil || first.undo != c.undo || first.ended >= c.sent || c.slot.outside >= first.sent {
		return nil
	}
	if c.family.lastCall(func(other *call) bool { return other.undo != c.undo && other.runningAt(first.sent) }) != nil {
		return nil
	}
	if slices.ContainsFunc(c.family.disks, func(k *disk) bool { return k.outside >= first.sent }) || !sameRequest(first, c) {
		return nil
	}
	return first
}

func sameAnswerAgain(l *ledger, c *call) {
	first := c.repeats()
	if first == nil {
		return
	}
	l.judged()
	var cause, detail string
	var spoils layers
	if c.refusal == nil {
		field := differingField(first.response, c.response)
		if field == "node_expansion_required" && c.family.lastCall(func(other *call) bool { return other.layer == nodeGrowLayer && other.sent > first.sent }) != nil {
			return
		}
		if field == "" || field == "capacity_bytes" && c.family.lastCall(func(other *call) bool { return other.layer&changeLayers != 0 && other.slot != c.slot }) != nil {
			return
		}
		cause, detail = "changed "+field, "its answer had another "+field
		if field != "creation_time" {
			spoils = c.layer
		}
	} else {
		volumeGone := c.layer&(mountLayers|changeLayers) != 0 && c.slot.disk.gone()
		inUse := c.layer == growLayer && c.refusal.Code == "FailedPrecondition"
		if !c.refusedFinally() || l.provoked(c) || volumeGone || inUse || l.sourceWent(c) || l.mayNotFind(c) || c.failsProcessing() {
			return
		}
		cause, detail = "failed with "+c.refusal.Code, fmt.Sprintf("it failed with %s: %q", c.refusal.Code, c.refusal.Message)
	}
	l.file(incident{
		blame: blameDriver, cause: "a repeated " + c.verb() + " " + cause, object: c.key(), family: c.family, spoils: spoils,
		message: fmt.Sprintf("%s of %s succeeded, but when the same request came again %s.", c.verb(), c.subject(), detail),
		steps:   append(first.steps(), c.steps()...),
	})
}

// differingField names the first field in which two answers disagree.
func differingField(first, second proto.Message) string {
	switch first := first.(type) {
	case *csi.ControllerPublishVolumeResponse:
		if second, _ := second.(*csi.ControllerPublishVolumeResponse); !maps.Equal(first.GetPublishContext(), second.GetPublishContext()) {
			return "publish_context"
		}
	case *csi.CreateSnapshotResponse:
		second, _ := second.(*csi.CreateSnapshotResponse)
		switch a, b := first.GetSnapshot(), second.GetSnapshot(); {
		case a.GetSnapshotId() != b.GetSnapshotId():
			return "snapshot_id"
		case a.GetReadyToUse() && !b.GetReadyToUse():
			return "ready_to_use"
		case a.GetCreationTime().GetSeconds() > 0 && !proto.Equal(a.GetCreationTime(), b.GetCreationTime()):
			return "creation_time"
		}
	case *csi.ControllerExpandVolumeResponse:
		// A driver that finds nothing left to do must still ask for the node's part, since the first answer may have been lost.
		if second, _ := second.(*csi.ControllerExpandVolumeResponse); first.GetNodeExpansionRequired() && !second.GetNodeExpansionRequired() {
			return "node_expansion_required"
		}
	case *csi.CreateVolumeResponse:
		second, _ := second.(*csi.CreateVolumeResponse)
		switch a, b := first.GetVolume(), second.GetVolume(); {
		case a.GetVolumeId() != b.GetVolumeId():
			return "volume_id"
		case a.GetCapacityBytes() != b.GetCapacityBytes() && a.GetCapacityBytes() != 0 && b.GetCapacityBytes() != 0:
			return "capacity_bytes"
		case !maps.Equal(a.GetVolumeContext(), b.GetVolumeContext()):
			return "volume_context"
		case !proto.Equal(a.GetContentSource(), b.GetContentSource()):
			return "content_source"
		case !coversTopologies(a, b) || !coversTopologies(b, a):
			return "accessible_topology"
		}
	}
	return ""
}

func coversTopologies(a, b *csi.Volume) bool {
	for _, wanted := range b.GetAccessibleTopology() {
		if !slices.ContainsFunc(a.GetAccessibleTopology(), func(t *csi.Topology) bool { return maps.Equal(t.GetSegments(), wanted.GetSegments()) }) {
			return false
		}
	}
	return true
}

func noEffectAgain(l *ledger, t transition) {
	if t.undo || t.layer == volumeLayer || !t.standing() {
		return
	}
	if c := t.askedSince(0, false); c != nil {
		l.file(incident{
			blame: blameDriver, cause: "a repeated " + c.verb() + " did its work twice", object: c.key(), family: c.family, spoils: c.layer,
			message: fmt.Sprintf("%s did its work again, although %s already.", c.verb(), t.slot), steps: []int{earlierAttempt(c), t.made, c.sent, l.now.N},
		})
	}
}
