package audit

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// attachTimeout is how long the attach-detach controller waits for the attacher.
const attachTimeout = 2 * time.Minute

// The attach-detach controller had reason to doubt the first node: an error, a timeout or its own restart.
func showsUncertainAttachment(l *ledger, i *incident) bool {
	first, second := i.slot.attachment, i.call.slot.attachment
	if first.failed > 0 || first.deleted > 0 && l.at(second.created).Time-l.at(first.deleted).Time >= attachTimeout {
		return true
	}
	doubt := l.firstAfter(first.created, func(s *trace.Step) bool {
		return s.Process == "attach-detach" && (s.Kind == trace.Crash || s.Kind == trace.APIReply && s.Failure != nil) ||
			slices.ContainsFunc(s.Events, func(e trace.Event) bool { return strings.HasPrefix(e.Message, "AttachVolume.Attach failed") })
	})
	return doubt > 0 && doubt < second.created
}

// The mount or the attachment in question was cut off by a force detach.
func showsForceDetach(l *ledger, i *incident) bool {
	s := i.slot.disk.slotAt(attachLayer, i.slot.node, "")
	return (i.call.layer == volumeLayer || i.slot == s) && l.detachedByForce(s)
}

// A pod on the node was waiting to be scheduled before the scheduler had heard of the limit.
func showsLateRegistration(l *ledger, i *incident) bool {
	if l.at(i.registered).Setup {
		return false
	}
	heard := l.heardOf("scheduler", i.registered)
	return slices.ContainsFunc(l.pods.all, func(p *podRecord) bool { return p.Spec.NodeName == i.node && (heard == 0 || p.created < heard) })
}

// The attach-detach controller made one of the node's VolumeAttachments for a pod whose removal it had not yet seen.
func showsAttachForGonePod(l *ledger, i *incident) bool {
	return slices.ContainsFunc(l.attachments.all, func(a *attachmentRecord) bool {
		if a.removed > 0 || a.Spec.NodeName != i.node || a.slot == nil || l.wantedOn(i.node, a.slot.disk) {
			return false
		}
		return slices.ContainsFunc(l.pods.all, func(p *podRecord) bool {
			if p.Spec.NodeName != i.node || p.removed == 0 || p.removed > a.created || !l.mayUse(p, a.slot.disk) {
				return false
			}
			heard := l.heardOf("attach-detach", p.removed)
			return heard == 0 || heard > a.created
		})
	})
}

// The binder heard the answer to its write of a claim only after it had heard that the claim was gone.
func showsGhostClaim(l *ledger, i *incident) bool {
	if i.volume == nil {
		return false
	}
	c := l.claimByUID(i.volume.Spec.ClaimRef)
	if c == nil || c.removed == 0 {
		return false
	}
	heard := l.heardOf("binder", c.removed)
	return heard > 0 && l.firstAfter(heard, func(s *trace.Step) bool {
		return s.Kind == trace.APIReply && s.Process == "binder" && s.Object == c.ref && s.Failure == nil && s.Cause < c.removed
	}) > 0
}

// A live list showed PVC protection a pod that came and went while its watch was broken.
func showsMissedPod(l *ledger, i *incident) bool {
	const process = "pvc-protection"
	c := i.claim
	return c != nil && c.deleted > 0 && slices.ContainsFunc(l.pods.all, func(p *podRecord) bool {
		if p.placed == 0 || p.removed == 0 || !p.uses(c.Namespace, c.Name) {
			return false
		}
		listed := l.firstAfter(max(p.placed, c.deleted), func(s *trace.Step) bool {
			return s.Kind == trace.APIRequest && s.Process == process && s.Verb == "list" && s.Object.Kind == "pod" && s.Failure == nil
		})
		watched := l.firstAfter(p.created, func(s *trace.Step) bool {
			return s.Kind == trace.Watch && s.Process == process && s.Object == p.ref && s.Failure == nil && s.Cause >= p.created && s.Cause <= p.removed
		})
		return listed > 0 && listed < p.removed && watched == 0
	})
}

// The PersistentVolume was gone when the attach-detach controller, after a restart, looked for attachments to adopt.
func showsUnadoptedAttachment(l *ledger, i *incident) bool {
	a := i.attachment
	if a == nil || a.deleted > 0 || a.volume.removed == 0 {
		return false
	}
	crash := l.lastCrash("attach-detach")
	return crash > a.created && a.volume.removed < l.syncedAfter(crash)
}

// The disk was detached behind Kubernetes' back, and nothing asks the driver again about a VolumeAttachment that says attached.
func showsStaleAttachment(_ *ledger, i *incident) bool { return i.slot != nil && i.slot.lostOutside() }
