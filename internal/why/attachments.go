package why

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// maxWaitForUnmount is how long the attach-detach controller waits for a node that is not ready to unmount a volume.
const maxWaitForUnmount = 6 * time.Minute

func (e *Explainer) attachmentStatus(attachment *storagev1.VolumeAttachment) (string, bool) {
	volume, node := volumeRef(volumeName(attachment)), attachment.Spec.NodeName
	switch {
	case !attachment.Status.Attached:
		return fmt.Sprintf("has not attached %s to %s", volume, node), false
	case len(e.podsNeeding(attachment)) == 0 && e.omittedUsers(attachment) == nil:
		return fmt.Sprintf("keeps %s attached to %s, where no pod needs it", volume, node), false
	case e.state.Dump != nil && e.includes(names.Node, "") && get[*corev1.Node](e, "", node) == nil:
		return fmt.Sprintf("keeps %s attached to %s, which is gone", volume, node), false
	}
	return fmt.Sprintf("keeps %s attached to %s", volume, node), true
}

func volumeName(attachment *storagev1.VolumeAttachment) string {
	return ptr.Deref(attachment.Spec.Source.PersistentVolumeName, "")
}

func (e *Explainer) attachedVolume(attachment *storagev1.VolumeAttachment) *corev1.PersistentVolume {
	return get[*corev1.PersistentVolume](e, "", volumeName(attachment))
}

func (e *Explainer) attachmentsOf(volume *corev1.PersistentVolume) []*storagev1.VolumeAttachment {
	return all(e, func(attachment *storagev1.VolumeAttachment) bool { return volumeName(attachment) == volume.Name })
}

// uniqueName is a CSI volume's name in a Node's status.
func uniqueName(volume *corev1.PersistentVolume) corev1.UniqueVolumeName {
	return corev1.UniqueVolumeName("kubernetes.io/csi/" + volume.Spec.CSI.Driver + "^" + volume.Spec.CSI.VolumeHandle)
}

// podsNeeding returns the pods for which the attach-detach controller keeps an attachment.
func (e *Explainer) podsNeeding(attachment *storagev1.VolumeAttachment) []*corev1.Pod {
	return all(e, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == attachment.Spec.NodeName && !hasEnded(pod) &&
			slices.ContainsFunc(apiobject.ClaimNames(pod), func(name string) bool {
				claim := get[*corev1.PersistentVolumeClaim](e, pod.Namespace, name)
				return claim != nil && claim.Spec.VolumeName == volumeName(attachment)
			})
	})
}

func (e *Explainer) unsettledAttachment(attachment *storagev1.VolumeAttachment) fact {
	if attachment.Status.Attached {
		return e.unneededAttachment(attachment).blockedBy(e.blocker(UnneededAttachment, attachment))
	}
	return e.attacherAction(attachment, "ControllerPublishVolume", "attach it", attachment.Status.AttachError)
}

func (e *Explainer) detaching(attachment *storagev1.VolumeAttachment) fact {
	task := fmt.Sprintf("detach %s from %s and remove its finalizer",
		volumeRef(volumeName(attachment)), attachment.Spec.NodeName)
	return e.attacherAction(attachment, "ControllerUnpublishVolume", task, attachment.Status.DetachError)
}

func (e *Explainer) attacherAction(attachment *storagev1.VolumeAttachment, method, task string, failure *storagev1.VolumeError) fact {
	name, volume := volumeName(attachment), e.attachedVolume(attachment)
	act := e.sidecarAction(attachment, attachment.Spec.Attacher, names.Attacher, task, volumeRef(name))
	if name != "" && volume == nil && e.includes(names.PV, "") && !e.isAbsent(act.process) {
		return factf("%s cannot %s without the PersistentVolume", act.process, task).because(e.missing(volumeRef(name))).
			blockedBy(Blocker{Type: AttachmentWithoutVolume, Object: e.refs[attachment], Volume: name, Driver: attachment.Spec.Attacher})
	}
	id := attachment.Annotations["csi.alpha.kubernetes.io/node-id"]
	act.calls = func(step *trace.Step) bool {
		request, onNode := step.Request.(interface{ GetNodeId() string })
		return step.Verb == method && isCallOn(step, volume) && onNode && request.GetNodeId() == id
	}
	if failure != nil {
		act.statusError = failure.Message
	}
	return e.awaits(act)
}

// attachmentStillExists explains why an attachment that blocks something else has not been removed.
func (e *Explainer) attachmentStillExists(attachment *storagev1.VolumeAttachment) fact {
	if attachment.DeletionTimestamp != nil || e.partial[attachment] && e.isUnsettled(attachment) {
		return e.explain(attachment)
	}
	if pods := e.podsNeeding(attachment); len(pods) > 0 {
		return factf("%s stays while the volume is needed on %s by %s",
			e.refs[attachment], attachment.Spec.NodeName, listNames(e, pods)).
			because(explainEach(pods, func(pod *corev1.Pod) fact { return e.podInTheWay(pod, HoldsVolume, trace.Ref{}) })...)
	}
	if hidden := e.omittedUsers(attachment); hidden != nil {
		head := factf("%s stays while a pod on %s needs the volume, and %s",
			e.refs[attachment], cmp.Or(attachment.Spec.NodeName, "its node"), hidden.text).blockedBy(hidden.blockers...)
		if node := find[*corev1.Node](e, "", attachment.Spec.NodeName); node != nil && isDown(node) {
			return head.because(e.explain(node))
		}
		return head
	}
	if attachment.Status.Attached {
		return e.explain(attachment)
	}
	return factf("%s is left from an attach to %s that no pod needs", e.refs[attachment], attachment.Spec.NodeName).
		because(e.unneededAttachment(attachment)).blockedBy(e.blocker(UnneededAttachment, attachment))
}

func (e *Explainer) unneededAttachment(attachment *storagev1.VolumeAttachment) fact {
	volume, node := e.attachedVolume(attachment), get[*corev1.Node](e, "", attachment.Spec.NodeName)
	detach := e.controllerAction(attachment, names.AttachDetach, "delete "+e.refs[attachment].String(),
		trace.Ref{Kind: names.Node, Name: attachment.Spec.NodeName})
	if volume == nil && volumeName(attachment) != "" {
		return e.awaits(detach).because(e.missing(volumeRef(volumeName(attachment))))
	}
	if volume == nil || volume.Spec.CSI == nil {
		return e.awaits(detach)
	}
	if node == nil {
		return e.onMissingNode(attachment, volume, detach)
	}
	if !slices.Contains(node.Status.VolumesInUse, uniqueName(volume)) || hasTaint(node, corev1.TaintNodeOutOfService) {
		return e.awaits(detach)
	}
	head := factf("%s still lists the volume in status.volumesInUse, so it may be mounted", e.refs[node])
	if !isReady(node) {
		return head.because(e.explain(node), e.forceDetach(attachment, detach),
			factf("the taint %s would end the wait", corev1.TaintNodeOutOfService))
	}
	act := e.kubeletAction(node, node.Name, "unmount it and say so")
	act.plugin = e.nodePlugin(volume.Spec.CSI.Driver, node.Name)
	act.calls = func(step *trace.Step) bool {
		return (step.Verb == "NodeUnpublishVolume" || step.Verb == "NodeUnstageVolume") && isCallOn(step, volume)
	}
	return head.because(e.awaits(act))
}

// onMissingNode explains an attachment whose Node has been deleted. The controller still remembers that Node's last
// status.volumesInUse.
func (e *Explainer) onMissingNode(attachment *storagev1.VolumeAttachment, volume *corev1.PersistentVolume, detach action) fact {
	ref := trace.Ref{Kind: names.Node, Name: attachment.Spec.NodeName}
	removal := e.lastChange(ref, func(before, after metav1.Object) bool {
		node, was := before.(*corev1.Node)
		return was && after == nil && slices.Contains(node.Status.VolumesInUse, uniqueName(volume))
	})
	restarted := func(step *trace.Step) bool { return step.Kind == trace.Start && step.N > removal.N }
	if removal == nil || slices.ContainsFunc(e.steps[detach.process], restarted) {
		return e.awaits(detach).because(e.missing(ref))
	}
	return factf("%s last said that the volume is in use, and can no longer take that back", ref).
		because(e.missing(ref), e.forceDetach(attachment, detach))
}

// forceDetach describes the force-detach timer, and how much of it is left if the trace shows when it started.
func (e *Explainer) forceDetach(attachment *storagev1.VolumeAttachment, detach action) fact {
	head := factf("attach-detach detaches by force %v after the last pod there let go", maxWaitForUnmount)
	var since time.Duration
	if owner := e.attachedVolume(attachment).Spec.ClaimRef; owner != nil {
		needs := func(object metav1.Object) bool {
			pod, is := object.(*corev1.Pod)
			return is && pod.Spec.NodeName == attachment.Spec.NodeName &&
				!hasEnded(pod) && slices.Contains(apiobject.ClaimNames(pod), owner.Name)
		}
		for ref := range e.changes {
			if ref.Kind != names.Pod || ref.Namespace != owner.Namespace {
				continue
			}
			if step := e.lastChange(ref, func(before, after metav1.Object) bool {
				return needs(before) && !needs(after)
			}); step != nil {
				since = max(since, step.Time)
			}
		}
	}
	// The timer is in the controller's memory, so a restart starts it again.
	for _, step := range e.steps[detach.process] {
		if step.Kind == trace.Start && since > 0 {
			since = max(since, step.Time)
		}
	}
	left := since + maxWaitForUnmount - e.state.Now
	if e.isStopped(detach.process) || since > 0 && left < 0 {
		return e.awaits(detach)
	} else if since > 0 {
		head.text += fmt.Sprintf(", which is in about %v", left.Round(time.Second))
	}
	return head
}

// attaching says what keeps a volume from being attached to a pod's node, or returns nil.
func (e *Explainer) attaching(pod *corev1.Pod, volume *corev1.PersistentVolume, node *corev1.Node) *fact {
	if driver := get[*storagev1.CSIDriver](e, "", volume.Spec.CSI.Driver); driver != nil &&
		!ptr.Deref(driver.Spec.AttachRequired, true) {
		return nil
	}
	head := factf("it waits for %s to be attached to %s", e.refs[volume], node.Name)
	var holders []*storagev1.VolumeAttachment
	for _, attachment := range e.attachmentsOf(volume) {
		switch {
		case attachment.Spec.NodeName != node.Name:
			if attachment.Status.Attached {
				holders = append(holders, attachment)
			}
		case attachment.DeletionTimestamp != nil || !attachment.Status.Attached:
			return new(head.because(e.explain(attachment)).because(e.unfinishedDetaches(volume, node.Name)...))
		case !e.includes(names.Node, ""),
			slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool {
				return v.Name == uniqueName(volume)
			}):
			return nil
		default:
			act := e.controllerAction(node, names.AttachDetach,
				"list it in the Node's status.volumesAttached", e.refs[attachment])
			act.idleReason = "it polls the VolumeAttachment on a timer"
			return new(head.because(e.awaits(act)))
		}
	}
	if len(holders) > 0 && apiobject.IsForOneNode(volume) {
		return new(head.because(factf("Multi-Attach: the volume is for one node at a time, and %s has it",
			holders[0].Spec.NodeName).
			because(explainEach(holders, e.attachmentStillExists)...)))
	}
	if e.mayNotAttach(volume.Spec.CSI.Driver) {
		return nil
	}
	return new(head.because(e.awaits(e.controllerAction(pod, names.AttachDetach,
		"create a VolumeAttachment", trace.Ref{Kind: names.VA, Name: attachmentName(volume, node.Name)}))))
}

// unfinishedDetaches explains the failing detaches of a volume from other nodes. A driver is apt to refuse an attach
// because of one.
func (e *Explainer) unfinishedDetaches(volume *corev1.PersistentVolume, node string) (facts []fact) {
	for _, other := range e.attachmentsOf(volume) {
		if apiobject.IsForOneNode(volume) && other.Spec.NodeName != node && other.DeletionTimestamp != nil && other.Status.DetachError != nil {
			facts = append(facts, factf("the volume is for one node at a time, and has not been detached from %s", other.Spec.NodeName).
				because(e.explain(other)))
		}
	}
	return facts
}

func attachmentName(volume *corev1.PersistentVolume, node string) string {
	return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(volume.Spec.CSI.VolumeHandle+volume.Spec.CSI.Driver+node)))
}
