package audit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var notIdempotent = invariant{
	Check: Check{
		Name: "not-idempotent", Rule: "D1, D2, D4-D6, D8, D9, D12-D14, K2",
		Summary: "Repeating a call that succeeded gives an equivalent answer and has no new effect.",
	},
	served: sameAnswerAgain, transition: noEffectAgain,
	noCase: "no call that had succeeded was repeated",
}

// repeatedSuccess returns the successful call that c repeats, if nothing has happened since that could change the
// answer. Otherwise it returns nil.
func repeatedSuccess(c *state.Call) *state.Call {
	first := c.Resource().LastSuccess()
	if first == nil || first.Undo() != c.Undo() || first.EndedAt() >= c.SentAt() ||
		c.Resource().ExternalChangeAt() >= first.SentAt() {
		return nil
	}
	if c.CSIName().LastCall(func(other *state.Call) bool {
		return other.Undo() != c.Undo() && other.RunningAt(first.SentAt())
	}) != nil {
		return nil
	}
	if c.CSIName().Disks().Any(func(disk *state.Disk) bool { return disk.ExternalChangeAt() >= first.SentAt() }) ||
		!state.SameRequest(first, c) {
		return nil
	}
	return first
}

func sameAnswerAgain(au *auditor, c *state.Call) {
	first := repeatedSuccess(c)
	if first == nil {
		return
	}
	au.countCase()
	var cause, detail string
	var corrupts state.Operation
	if c.Failure() == nil {
		field := differingField(first.Response(), c.Response())
		if field == "node_expansion_required" && c.CSIName().LastCall(func(other *state.Call) bool {
			return other.Operation() == state.NodeExpand && other.SentAt() > first.SentAt()
		}) != nil {
			return
		}
		if field == "" || field == "capacity_bytes" && c.CSIName().LastCall(func(other *state.Call) bool {
			return other.Operation()&state.AnyChange != 0 && other.Resource() != c.Resource()
		}) != nil {
			return
		}
		cause, detail = "changed "+field, "its answer had another "+field
		if field != "creation_time" {
			corrupts = c.Operation()
		}
	} else {
		volumeGone := c.Operation()&(state.AnyMount|state.AnyChange) != 0 && c.Resource().Disk().IsDeleted()
		inUse := c.Operation() == state.ControllerExpand && c.Failure().Code == "FailedPrecondition"
		if !c.FailedFinally() || au.FailureHasExcuse(c) || volumeGone || inUse ||
			au.SourceDeletedExternally(c) || au.isAllowedNotFound(c) || c.FailsProcessing() {
			return
		}
		cause, detail = "failed with "+c.Failure().Code, fmt.Sprintf("it failed with %s: %q",
			c.Failure().Code, c.Failure().Message)
	}
	au.report(violation{
		blame: names.Driver, cause: "a repeated " + c.Method() + " " + cause,
		object: c.Key(), csiName: c.CSIName(), corrupts: corrupts,
		message: fmt.Sprintf("%s of %s succeeded, but when the same request came again %s.", c.Method(), c.Subject(), detail),
		steps:   append(first.Steps(), c.Steps()...),
	})
}

// differingField names the first field in which two answers disagree.
func differingField(first, second proto.Message) string {
	switch first := first.(type) {
	case *csi.ControllerPublishVolumeResponse:
		if second, _ := second.(*csi.ControllerPublishVolumeResponse); !maps.Equal(first.GetPublishContext(),
			second.GetPublishContext()) {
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
		if second, _ := second.(*csi.ControllerExpandVolumeResponse); first.GetNodeExpansionRequired() &&
			!second.GetNodeExpansionRequired() {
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
		if !slices.ContainsFunc(a.GetAccessibleTopology(), func(t *csi.Topology) bool {
			return maps.Equal(t.GetSegments(), wanted.GetSegments())
		}) {
			return false
		}
	}
	return true
}

func noEffectAgain(au *auditor, t state.Transition) {
	if t.Undo() || t.Operation() == state.Provision || !t.IsPresent() {
		return
	}
	if c := t.LastAttemptSince(0); c != nil {
		au.report(violation{
			blame: names.Driver, cause: "a repeated " + c.Method() + " did its work twice",
			object: c.Key(), csiName: c.CSIName(), corrupts: c.Operation(),
			message: fmt.Sprintf("%s did its work again, although %s already.", c.Method(), t.Resource()),
			steps:   []int{earlierAttempt(c), t.PresentSince(), c.SentAt(), au.Current().N},
		})
	}
}
