package audit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func podMoves(l *ledger, p *podRecord) {
	w := waiter{l, &p.life, "Pending", nil}
	switch {
	case p.removed > 0:
	case p.deleted > 0:
		w.state = terminating
		terminatingPodMoves(w, p)
	case p.restarting():
		w.state = "ContainerCreating"
		placedPodMoves(w, p)
	case p.Status.Phase != corev1.PodPending:
	case p.placed == 0:
		unplacedPodMoves(w, p)
	default:
		placedPodMoves(w, p)
	}
}

// restarting reports whether a pod waits for its volumes again, as after its node's reboot. Its phase stays Running.
func (p *podRecord) restarting() bool {
	statuses := p.Status.ContainerStatuses
	return p.Status.Phase == corev1.PodRunning && len(statuses) > 0 &&
		!slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Waiting == nil })
}

// targetOf gives a pod's target mount of a disk, or nil. The kubelet puts the pod's UID into the path.
func (k *disk) targetOf(p *podRecord) *slot {
	return k.find(targetLayer, func(s *slot) bool { return strings.Contains(s.path, string(p.UID)) })
}

// targetsExplain reports whether a call for one of the pod's target paths explains its wait.
func (w waiter) targetsExplain(p *podRecord, undo bool) bool {
	for _, d := range w.drivers {
		for _, k := range d.disks {
			if s := k.targetOf(p); s != nil {
				w.family = k.family
				if w.waitsFor(s, undo) {
					return true
				}
			}
		}
		if d.blurred {
			return true
		}
	}
	return false
}

func terminatingPodMoves(w waiter, p *podRecord) {
	if len(p.Finalizers) > 0 || !w.node(p.Spec.NodeName).kubelet || w.targetsExplain(p, true) || len(w.open) > 0 {
		return
	}
	w.heldUp(blameKubernetes, "the kubelet never finished", "Its kubelet is running, but has not finished the deletion.")
}

// boundVolumes gives the pod's volumes, and false if a claim is missing, going or unbound.
func (l *ledger) boundVolumes(p *podRecord) (volumes []*volumeRecord, ok bool) {
	for _, name := range p.claimNames() {
		c := l.claims.named(p.Namespace, name)
		if c == nil || c.deleted > 0 || c.Status.Phase != corev1.ClaimBound {
			return nil, false
		}
		v := l.volumes.named("", c.Spec.VolumeName)
		if v == nil || v.deleted > 0 || l.liveClaim(v.PersistentVolume) != c {
			return nil, false
		}
		volumes = append(volumes, v)
	}
	return volumes, true
}

// unplacedPodMoves takes the scheduler's word that no node fits, unless its reason has lapsed.
func unplacedPodMoves(w waiter, p *podRecord) {
	if _, bound := w.boundVolumes(p); !bound || p.Spec.SchedulerName != corev1.DefaultSchedulerName || len(p.Spec.SchedulingGates) > 0 {
		return
	}
	at := slices.IndexFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	if at >= 0 {
		verdict := p.Status.Conditions[at]
		if verdict.Reason == corev1.PodReasonUnschedulable && !strings.Contains(verdict.Message, "unbound immediate PersistentVolumeClaims") {
			w.misplacedVolumeHoldsUp(p)
			return
		}
	}
	w.heldUp(blameKubernetes, "the scheduler never finished", "Its claims are bound, but the scheduler has neither placed it nor found it unschedulable.")
}

func placedPodMoves(w waiter, p *podRecord) {
	node := w.node(p.Spec.NodeName)
	volumes, bound := w.boundVolumes(p)
	if !bound || !node.kubelet || node.object == nil {
		return
	}
	var calls []*call
	for _, v := range volumes {
		if v.Spec.CSI == nil {
			continue
		}
		k := v.disk
		if k == nil || k.gone() || k.family.driver.blurred {
			return
		}
		w.family = k.family
		if w.attachRequired(k.family.driver.name) && w.waitsForAttach(p, k) {
			return
		}
		if s := k.slotAt(attachLayer, p.Spec.NodeName, ""); k.family.driver.attaches && s.lostOutside() {
			w.behindStaleAttachment(s)
			return
		}
		for _, s := range k.slots {
			if s.node != p.Spec.NodeName || s.layer == attachLayer {
				continue
			}
			// The kubelet unmounts first, and reports a failure only in its log.
			if w.waitsFor(s, false) || w.keepsRefusing(s, true) != nil {
				return
			}
			calls = append(calls, s.calls...)
		}
	}
	slices.SortFunc(calls, func(a, b *call) int { return a.sent - b.sent })
	if w.targetsExplain(p, false) || w.explained(calls) || len(w.open) > 0 {
		return
	}
	w.heldUp(blameKubernetes, "the kubelet never started it", "Its volumes are ready, but the kubelet has not started it.", p.placed)
}

// behindStaleAttachment files a pod whose disk is not on its node. No code from the driver can mend that.
func (w waiter) behindStaleAttachment(s *slot) {
	how := "it was detached outside Kubernetes"
	if w.node(s.node).destroyed == s.outside {
		how = "it went with the machine that had that name before"
	}
	i := w.incident(blameKubernetes, "its VolumeAttachment is stale",
		fmt.Sprintf("%s says that volume %s is attached to %s, but %s, and nothing attaches it again. "+
			"Delete the VolumeAttachment. The attacher notices by itself only if the driver has LIST_VOLUMES_PUBLISHED_NODES.",
			s.attachment.ref, s.disk.id, s.node, how),
		s.attachment.written, s.outside)
	i.slot = s
	w.file(i)
}

// waitsForAttach reports whether a disk has yet to reach the pod's node, and files it if nothing is on the way.
func (w waiter) waitsForAttach(p *podRecord, k *disk) bool {
	node := p.Spec.NodeName
	a := k.slotAt(attachLayer, node, "").attachment
	if a != nil && a.removed == 0 {
		if a.deleted > 0 || !a.Status.Attached {
			return true
		}
		listed := slices.ContainsFunc(w.node(node).object.Status.VolumesAttached, func(v corev1.AttachedVolume) bool {
			return strings.HasSuffix(string(v.Name), "^"+k.id)
		})
		if !listed && !k.attachedElsewhere(node) {
			w.heldUp(blameKubernetes, "its node is not told of the attachment",
				fmt.Sprintf("%s says attached, but node %s does not list the volume.", a.ref, node), a.written)
		}
		return !listed
	}
	if !k.attachedElsewhere(node) && (a == nil || !a.forced && !w.byUser(a.deleted)) {
		steps := []int{p.placed}
		if a != nil {
			steps = append(steps, a.deleted, a.removed)
		}
		w.heldUp(blameKubernetes, "no VolumeAttachment is made", fmt.Sprintf("Volume %s is free, but nothing attaches it to %s.", k.id, node), steps...)
	}
	return true
}

func (k *disk) attachedElsewhere(node string) bool {
	return k.find(attachLayer, func(s *slot) bool { return s.node != node && s.attachment != nil && s.attachment.removed == 0 }) != nil
}
