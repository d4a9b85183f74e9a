package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/sim/trace"
)

var repeatedCall = invariant{
	Check:   Check{Name: RepeatedCall, Rule: "O8", Summary: "A caller does not repeat a call whose success it has heard. Only a warning: the spec allows repeats."},
	request: callsOnce,
	noCase:  "the driver was asked nothing about a volume",
}

func callsOnce(l *ledger, c *call) {
	l.judged()
	first := c.slot.lastOK
	if first == nil || first.undo != c.undo || first.heard == 0 || l.at(first.heard).Failure != nil || first != c.slot.calls[len(c.slot.calls)-1] {
		return
	}
	// A snapshot that is not ready is polled, and a kubelet expands for each mount.
	if first.unready() || c.layer == nodeGrowLayer || c.late {
		return
	}
	caller := c.request.Process
	if first.request.Process != caller || c.slot.outside >= first.sent || !sameRequest(first, c) {
		return
	}
	// A new VolumeAttachment is a new question, and so is a volume whose object or disk has come or gone since.
	if a := c.slot.attachment; a != nil && a.created > first.sent {
		return
	}
	if v := l.volumes.named("", c.family.name); c.creates() && v != nil && v.removed > first.sent {
		return
	}
	if k := c.slot.disk; c.layer == volumeLayer && c.undo && k.volume != nil && k.volume.created > first.sent {
		return
	}
	if c.layer == volumeLayer && c.family.lastCall(func(other *call) bool {
		return other.layer == volumeLayer && other.undo != c.undo && other.sent > first.sent
	}) != nil {
		return
	}
	// A kubelet that gives up hands the expansion back to the resizer, which starts it again.
	if c.layer == growLayer && l.firstAfter(first.sent, func(s *trace.Step) bool {
		return slices.ContainsFunc(s.Changes, func(change trace.Change) bool {
			claim, ok := change.After.(*corev1.PersistentVolumeClaim)
			return ok && c.slot.disk.volume != nil && claim.Spec.VolumeName == c.slot.disk.volume.Name &&
				claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage] == corev1.PersistentVolumeClaimNodeResizeInfeasible
		})
	}) > 0 {
		return
	}
	// A caller that died, or could not record the success, has to ask again.
	if l.firstAfter(first.heard, func(s *trace.Step) bool {
		return s.Process == caller && (s.Kind == trace.Crash || s.Kind == trace.APIReply && s.Failure != nil)
	}) > 0 {
		return
	}
	// So has a kubelet whose unmount failed before the call itself: at the question about capabilities, or for want of a plugin.
	// A failed expansion fails the mount that it is part of.
	if c.layer&mountLayers != 0 && !c.undo && l.firstAfter(first.heard, func(s *trace.Step) bool {
		return s.Kind == trace.CSIReply && s.Process == caller && (s.Verb == "NodeGetCapabilities" || s.Verb == "NodeExpandVolume") && s.Failure != nil ||
			s.Kind == trace.Crash && s.Process == c.request.Peer
	}) > 0 {
		return
	}
	l.file(incident{
		blame: blameOf(caller), warning: true, cause: c.verb() + " was repeated after a success", object: c.key(), call: c,
		message: fmt.Sprintf("%s called %s of %s again after it had heard OK. A driver must tolerate that.", caller, c.verb(), c.subject()),
		steps:   []int{first.sent, first.heard, c.sent},
	})
}
