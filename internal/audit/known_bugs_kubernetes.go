package audit

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// attachTimeout is how long the attach-detach controller waits for the attacher.
const attachTimeout = 2 * time.Minute

// The attach-detach controller had marked the first node's attachment as uncertain, after an error, a timeout or its
// own restart.
func matchesUncertainAttachment(au *auditor, found *violation) bool {
	first, second := found.resource.Attachment(), found.call.Resource().Attachment()
	if first.FailedAt() > 0 ||
		first.DeletedAt() > 0 && au.Step(second.CreatedAt()).Time-au.Step(first.DeletedAt()).Time >= attachTimeout {
		return true
	}
	doubt := au.FirstAfter(first.CreatedAt(), func(s *trace.Step) bool {
		return s.Process == string(names.AttachDetach) &&
			(s.Kind == trace.Crash || s.Kind == trace.APIReply && s.Failure != nil) ||
			slices.ContainsFunc(s.Events, func(e trace.Event) bool {
				return strings.HasPrefix(e.Message, "AttachVolume.Attach failed")
			})
	})
	return doubt > 0 && doubt < second.CreatedAt()
}

// A force detach left the mount or the attachment behind.
func matchesForceDetach(au *auditor, found *violation) bool {
	res := found.resource.Disk().ResourceAt(state.Attach, found.resource.Node(), "")
	return (found.call.Operation() == state.Provision || found.resource == res) && au.detachedByForce(res)
}

// A pod on the node was waiting to be scheduled before the scheduler's cache had the limit.
func matchesLateRegistration(au *auditor, found *violation) bool {
	if au.Step(found.registeredAt).Setup {
		return false
	}
	cached := au.HandledAt(string(names.Scheduler), found.registeredAt)
	return au.Pods().Any(func(p *state.Pod) bool {
		return p.Spec.NodeName == found.node && (cached == 0 || p.CreatedAt() < cached)
	})
}

// The attach-detach controller made one of the node's VolumeAttachments for a pod whose removal it had not yet seen.
func matchesAttachForGonePod(au *auditor, found *violation) bool {
	return au.VolumeAttachments().Any(func(a *state.Attachment) bool {
		if a.RemovedAt() > 0 || a.Spec.NodeName != found.node ||
			a.Resource() == nil || au.NeededOn(found.node, a.Resource().Disk()) {
			return false
		}
		return au.Pods().Any(func(p *state.Pod) bool {
			if p.Spec.NodeName != found.node || p.RemovedAt() == 0 ||
				p.RemovedAt() > a.CreatedAt() || !au.MayUse(p, a.Resource().Disk()) {
				return false
			}
			cached := au.HandledAt(string(names.AttachDetach), p.RemovedAt())
			return cached == 0 || cached > a.CreatedAt()
		})
	})
}

// The binder received the reply to its write of a claim after the watch event for that claim's removal.
func matchesResurrectedClaim(au *auditor, found *violation) bool {
	if found.pv == nil {
		return false
	}
	c := au.ClaimByUID(found.pv.Spec.ClaimRef)
	if c == nil || c.RemovedAt() == 0 {
		return false
	}
	cached := au.CachedAt(string(names.Binder), c.RemovedAt())
	return cached > 0 && au.FirstAfter(cached, func(s *trace.Step) bool {
		return s.Kind == trace.APIReply && s.Process == string(names.Binder) &&
			s.Object == c.Ref() && s.Failure == nil && s.Cause < c.RemovedAt()
	}) > 0
}

// A live list showed PVC protection a pod that came and went while its watch was broken.
func matchesMissedPod(au *auditor, found *violation) bool {
	const process = string(names.PVCProtection)
	c := found.claim
	return c != nil && c.DeletedAt() > 0 && au.Pods().Any(func(p *state.Pod) bool {
		if p.ScheduledAt() == 0 || p.RemovedAt() == 0 || !p.Uses(c.Namespace, c.Name) {
			return false
		}
		listed := au.FirstAfter(max(p.ScheduledAt(), c.DeletedAt()), func(s *trace.Step) bool {
			return s.Kind == trace.APIRequest && s.Process == process &&
				s.Verb == "list" && s.Object.Kind == names.Pod && s.Failure == nil
		})
		watched := au.FirstAfter(p.CreatedAt(), func(s *trace.Step) bool {
			return s.Kind == trace.Watch && s.Process == process && s.Object == p.Ref() &&
				s.Failure == nil && s.Cause >= p.CreatedAt() && s.Cause <= p.RemovedAt()
		})
		return listed > 0 && listed < p.RemovedAt() && watched == 0
	})
}

// A claim or a volume went while the watch of VAC protection was broken.
func matchesMissedDeletion(au *auditor, found *violation) bool {
	missed := func(user *state.Lifetime) bool {
		watches := func(s *trace.Step) bool {
			return s.Kind == trace.Watch && s.Process == string(names.VACProtection) && s.Object.Kind == user.Ref().Kind
		}
		broken := au.FirstAfter(user.CreatedAt(), func(s *trace.Step) bool {
			return watches(s) && s.Failure != nil && s.Cause <= user.RemovedAt()
		})
		heard := au.FirstAfter(user.RemovedAt(), func(s *trace.Step) bool {
			return watches(s) && s.Failure == nil && s.Cause == user.RemovedAt()
		})
		return user.RemovedAt() > 0 && broken > 0 && heard == 0
	}
	return found.ref.Kind == names.VAC &&
		(au.PVCs().Any(func(c *state.PVC) bool { return missed(c.Lifetime()) }) || au.PVs().Any(func(v *state.PV) bool { return missed(v.Lifetime()) }))
}

// The PersistentVolume was gone when the attach-detach controller, after a restart, looked for attachments to adopt.
func matchesUnadoptedAttachment(au *auditor, found *violation) bool {
	a := found.attachment
	if a == nil || a.DeletedAt() > 0 || a.PV().RemovedAt() == 0 {
		return false
	}
	crash := au.LastCrash(string(names.AttachDetach))
	return crash > a.CreatedAt() && a.PV().RemovedAt() < au.ResyncedAfter(crash)
}

// The disk was detached outside Kubernetes, and nothing asks the driver again about a VolumeAttachment that says
// attached.
func matchesStaleAttachment(_ *auditor, found *violation) bool {
	return found.resource != nil && found.resource.DetachedExternally()
}
