package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

var repeatedCall = invariant{
	Check: Check{Name: RepeatedCall, Rule: "O8",
		Summary: "A caller does not repeat a call whose success it has heard. Only a warning: the spec allows repeats."},
	request: callsOnce,
	noCase:  "the driver was asked nothing about a volume",
}

func callsOnce(au *auditor, c *state.Call) {
	au.countCase()
	first := c.Resource().LastSuccess()
	if first == nil || first.Undo() != c.Undo() || first.RepliedAt() == 0 ||
		au.Step(first.RepliedAt()).Failure != nil || first != c.Resource().Calls().Last() {
		return
	}
	// A snapshot that is not ready is polled, and a kubelet expands for each mount.
	if first.ReturnedUnready() || c.Operation() == state.NodeExpand || c.FromDeposedLeader() {
		return
	}
	if c.Performs(state.Publish) && au.RequiresRepublish(c.CSIName().Driver().Name()) {
		return
	}
	caller := c.Request().Process
	if first.Request().Process != caller || c.Resource().ExternalChangeAt() >= first.SentAt() || !state.SameRequest(first, c) {
		return
	}
	// A call is not a repeat if the VolumeAttachment is new, or if the volume's object or disk has been created or
	// removed since.
	if a := c.Resource().Attachment(); a != nil && a.CreatedAt() > first.SentAt() {
		return
	}
	if v := au.PV(c.CSIName().Name()); c.Creates() && v != nil && v.RemovedAt() > first.SentAt() {
		return
	}
	if disk := c.Resource().Disk(); c.Operation() == state.Provision &&
		c.Undo() && disk.PV() != nil && disk.PV().CreatedAt() > first.SentAt() {
		return
	}
	if c.Operation() == state.Provision && c.CSIName().LastCall(func(other *state.Call) bool {
		return other.Operation() == state.Provision && other.Undo() != c.Undo() && other.SentAt() > first.SentAt()
	}) != nil {
		return
	}
	// A kubelet that gives up hands the expansion back to the resizer, which starts it again.
	if c.Operation() == state.ControllerExpand && au.FirstAfter(first.SentAt(), func(s *trace.Step) bool {
		return slices.ContainsFunc(s.Changes, func(change trace.Change) bool {
			claim, ok := change.After.(*corev1.PersistentVolumeClaim)
			return ok && c.Resource().Disk().PV() != nil && claim.Spec.VolumeName == c.Resource().Disk().PV().Name &&
				claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage] == corev1.PersistentVolumeClaimNodeResizeInfeasible
		})
	}) > 0 {
		return
	}
	// A caller that died, or could not record the success, has to ask again.
	if au.FirstAfter(first.RepliedAt(), func(s *trace.Step) bool {
		return s.Process == caller && (s.Kind == trace.Crash || s.Kind == trace.APIReply && s.Failure != nil)
	}) > 0 {
		return
	}
	// A kubelet also has to mount again if an unmount failed before its CSI call, either at NodeGetCapabilities or
	// because the plugin was down. A failed expansion fails the mount that it is part of. The plugin may die while
	// its reply is on the way, and the kubelet may notice an earlier death only now, when it updates its CSINode.
	if c.Operation()&state.AnyMount != 0 && !c.Undo() && au.FirstAfter(first.SentAt(), func(s *trace.Step) bool {
		return s.Kind == trace.CSIReply && s.Process == caller &&
			(s.Verb == "NodeGetCapabilities" || s.Verb == "NodeExpandVolume") && s.Failure != nil ||
			s.Kind == trace.Crash && s.Process == c.Request().Peer ||
			s.Process == caller && s.Object.Kind == names.CSINode && len(s.Changes) > 0
	}) > 0 {
		return
	}
	au.report(violation{
		blame: blameOf(caller), warning: true, cause: c.Method() + " was repeated after a success", object: c.Key(), call: c,
		message: fmt.Sprintf("%s called %s of %s again after it had heard OK. A driver must tolerate that.",
			caller, c.Method(), c.Subject()),
		steps: []int{first.SentAt(), first.RepliedAt(), c.SentAt()},
	})
}
