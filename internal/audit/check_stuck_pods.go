package audit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

func checkPodProgress(au *auditor, p *state.Pod) {
	w := stuckObject{au, p.Lifetime(), "Pending", nil}
	switch {
	case p.RemovedAt() > 0:
	case p.DeletedAt() > 0:
		w.status = terminating
		checkTerminatingPod(w, p)
	case p.IsRestarting():
		w.status = "ContainerCreating"
		if ended := p.Status.ContainerStatuses[0].State.Terminated; ended != nil {
			w.status = ended.Reason
		}
		checkScheduledPod(w, p)
	case p.Status.Phase != corev1.PodPending:
	case p.ScheduledAt() == 0:
		checkUnscheduledPod(w, p)
	default:
		checkScheduledPod(w, p)
	}
}

// waitsForTargets reports whether a call for one of the pod's target paths explains its wait.
func (w stuckObject) waitsForTargets(p *state.Pod, undo bool) bool {
	for d := range w.Drivers().All() {
		for disk := range d.Disks().All() {
			if res := disk.TargetOf(p); res != nil {
				w.csiName = disk.CSIName()
				if w.waitsForCalls(res, undo) {
					return true
				}
			}
		}
		if d.SharesNodeIDs() {
			return true
		}
	}
	return false
}

func checkTerminatingPod(w stuckObject, p *state.Pod) {
	if len(p.Finalizers) > 0 || !w.Node(p.Spec.NodeName).KubeletRuns() ||
		w.waitsForTargets(p, true) || w.RunningCalls().Len() > 0 {
		return
	}
	// Each target that has not been unpublished may hold the pod back for a reason of its own.
	targets := w.targetsInUse(p)
	if len(targets) == 0 {
		targets = []*state.Resource{nil}
	}
	for _, target := range targets {
		if target != nil {
			w.csiName = target.Disk().CSIName()
		}
		found := w.violation(names.BlameKubernetes, "the kubelet never finished",
			"Its kubelet is running, but has not finished the deletion.")
		if target != nil {
			found.resource, found.steps = target, append(found.steps, target.Calls().Last().Steps()...)
		}
		w.report(found)
	}
}

// targetsInUse returns the targets of a pod that are mounted, or that the kubelet may still have a directory for.
func (au *auditor) targetsInUse(p *state.Pod) (targets []*state.Resource) {
	for d := range au.Drivers().All() {
		for disk := range d.Disks().All() {
			target := disk.TargetOf(p)
			if lastMountCall(target) != nil && (target.IsPresent() || hadDirectoryAt(target, au.LastCrash(names.KubeletOf(target.Node())))) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

// boundVolumes returns the pod's volumes. It returns false if one of its claims is missing, deleted or unbound.
func (au *auditor) boundVolumes(p *state.Pod) (volumes []*state.PV, ok bool) {
	for _, name := range p.ClaimNames() {
		c := au.PVC(p.Namespace, name)
		if c == nil || c.DeletedAt() > 0 || c.Status.Phase != corev1.ClaimBound {
			return nil, false
		}
		v := au.PV(c.Spec.VolumeName)
		if v == nil || v.DeletedAt() > 0 || au.LiveClaim(v.PersistentVolume) != c {
			return nil, false
		}
		volumes = append(volumes, v)
	}
	return volumes, true
}

// checkUnscheduledPod trusts the scheduler that no node fits, unless the reason that it gave no longer holds.
func checkUnscheduledPod(w stuckObject, p *state.Pod) {
	if _, bound := w.boundVolumes(p); !bound ||
		p.Spec.SchedulerName != corev1.DefaultSchedulerName || len(p.Spec.SchedulingGates) > 0 {
		return
	}
	at := slices.IndexFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	if at >= 0 {
		verdict := p.Status.Conditions[at]
		if verdict.Reason == corev1.PodReasonUnschedulable &&
			!strings.Contains(verdict.Message, "unbound immediate PersistentVolumeClaims") {
			w.checkVolumeTopology(p)
			return
		}
	}
	w.reportStuck(names.BlameKubernetes, "the scheduler never finished",
		"Its claims are bound, but the scheduler has neither placed it nor found it unschedulable.")
}

func checkScheduledPod(w stuckObject, p *state.Pod) {
	node := w.Node(p.Spec.NodeName)
	volumes, bound := w.boundVolumes(p)
	if !bound || !node.KubeletRuns() || node.Object() == nil {
		return
	}
	var latest *state.Call
	for _, v := range volumes {
		if v.Spec.CSI == nil {
			continue
		}
		disk := v.Disk()
		if disk == nil || disk.IsDeleted() || disk.CSIName().Driver().SharesNodeIDs() {
			return
		}
		w.csiName = disk.CSIName()
		if w.AttachRequired(disk.CSIName().Driver().Name()) && w.waitsForAttach(p, disk) {
			return
		}
		if res := disk.ResourceAt(state.Attach, p.Spec.NodeName, ""); disk.CSIName().Driver().Attaches() &&
			res.DetachedExternally() {
			w.reportStaleAttachment(res)
			return
		}
		for res := range disk.Resources().All() {
			if res.Node() != p.Spec.NodeName || res.Operation() == state.Attach {
				continue
			}
			// The kubelet unmounts first, and reports a failure only in its log.
			if w.waitsForCalls(res, false) || w.repeatedFailure(res, true) != nil {
				return
			}
			if last := res.Calls().Last(); last != nil && (latest == nil || last.SentAt() > latest.SentAt()) {
				latest = last
			}
		}
	}
	if w.waitsForTargets(p, false) || w.hasWarningSince(latest) || w.RunningCalls().Len() > 0 {
		return
	}
	found := w.violation(names.BlameKubernetes, "the kubelet never started it",
		"Its volumes are ready, but the kubelet has not started it.", p.ScheduledAt())
	found.waitingPod = p
	w.report(found)
}

// reportStaleAttachment reports a pod whose disk is not attached to its node, although the VolumeAttachment says so. No
// answer of the driver can repair that.
func (w stuckObject) reportStaleAttachment(res *state.Resource) {
	how := "it was detached outside Kubernetes"
	if w.Node(res.Node()).DestroyedAt() == res.ExternalChangeAt() {
		how = "it went with the machine that had that name before"
	}
	found := w.violation(names.BlameKubernetes, "its VolumeAttachment is stale",
		fmt.Sprintf("%s says that volume %s is attached to %s, but %s, and nothing attaches it again. "+
			"Delete the VolumeAttachment. The attacher notices by itself only if the driver has LIST_VOLUMES_PUBLISHED_NODES.",
			res.Attachment().Ref(), res.Disk().ID(), res.Node(), how),
		res.Attachment().WrittenAt(), res.ExternalChangeAt())
	found.resource = res
	w.report(found)
}

// waitsForAttach reports whether a disk has yet to be attached to the pod's node. If nothing is working on that, it
// also reports a violation.
func (w stuckObject) waitsForAttach(p *state.Pod, disk *state.Disk) bool {
	node := p.Spec.NodeName
	a := disk.ResourceAt(state.Attach, node, "").Attachment()
	if a != nil && a.RemovedAt() == 0 {
		if a.DeletedAt() > 0 || !a.Status.Attached {
			return true
		}
		listed := slices.ContainsFunc(w.Node(node).Object().Status.VolumesAttached, func(v corev1.AttachedVolume) bool {
			return strings.HasSuffix(string(v.Name), "^"+disk.ID())
		})
		if !listed && !disk.AttachedElsewhere(node) {
			w.reportStuck(names.BlameKubernetes, "its node is not told of the attachment",
				fmt.Sprintf("%s says attached, but node %s does not list the volume.", a.Ref(), node), a.WrittenAt())
		}
		return !listed
	}
	if !disk.AttachedElsewhere(node) && (a == nil || !a.FinalizerForced() && !w.UserTook(a.DeletedAt())) {
		steps := []int{p.ScheduledAt()}
		if a != nil {
			steps = append(steps, a.DeletedAt(), a.RemovedAt())
		}
		w.reportStuck(names.BlameKubernetes, "no VolumeAttachment is made",
			fmt.Sprintf("Volume %s is free, but nothing attaches it to %s.", disk.ID(), node), steps...)
	}
	return true
}
