package why

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim/trace"
)

// maxWaitForUnmount is how long a node that is not ready can keep a volume by saying it is in use.
const maxWaitForUnmount = 6 * time.Minute

func (e *Explainer) attachmentStatus(attachment *storagev1.VolumeAttachment) (string, bool) {
	volume, node := volumeRef(volumeName(attachment)), attachment.Spec.NodeName
	switch {
	case !attachment.Status.Attached:
		return fmt.Sprintf("has not attached %s to %s", volume, node), false
	case len(e.podsNeeding(attachment)) == 0 && e.unseenUsers(attachment) == nil:
		return fmt.Sprintf("keeps %s attached to %s, where no pod needs it", volume, node), false
	case e.state.Dump != nil && e.sees("node", "") && get[*corev1.Node](e, "", node) == nil:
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

// podsNeeding gives the pods for whose sake the attach-detach controller keeps an attachment.
func (e *Explainer) podsNeeding(attachment *storagev1.VolumeAttachment) []*corev1.Pod {
	return all(e, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == attachment.Spec.NodeName && !hasEnded(pod) && slices.ContainsFunc(claimNames(pod), func(name string) bool {
			claim := get[*corev1.PersistentVolumeClaim](e, pod.Namespace, name)
			return claim != nil && claim.Spec.VolumeName == volumeName(attachment)
		})
	})
}

func (e *Explainer) unsettledAttachment(attachment *storagev1.VolumeAttachment) link {
	if attachment.Status.Attached {
		return e.unneeded(attachment)
	}
	return e.attacherMove(attachment, "ControllerPublishVolume", "attach it", attachment.Status.AttachError)
}

func (e *Explainer) detaching(attachment *storagev1.VolumeAttachment) link {
	task := fmt.Sprintf("detach %s from %s and remove its finalizer", volumeRef(volumeName(attachment)), attachment.Spec.NodeName)
	return e.attacherMove(attachment, "ControllerUnpublishVolume", task, attachment.Status.DetachError)
}

func (e *Explainer) attacherMove(attachment *storagev1.VolumeAttachment, method, task string, failure *storagev1.VolumeError) link {
	name, volume := volumeName(attachment), e.attachedVolume(attachment)
	m := e.sidecarMove(attachment, attachment.Spec.Attacher, "attacher", task, volumeRef(name))
	if name != "" && volume == nil && e.sees("pv", "") && !e.isAbsent(m.process) {
		return say("%s cannot %s without the PersistentVolume", m.process, task).because(e.missing(volumeRef(name)))
	}
	id := attachment.Annotations["csi.alpha.kubernetes.io/node-id"]
	m.calls = func(step *trace.Step) bool {
		request, onNode := step.Request.(interface{ GetNodeId() string })
		return step.Verb == method && isCallOn(step, volume) && onNode && request.GetNodeId() == id
	}
	if failure != nil {
		m.recorded = failure.Message
	}
	return e.awaits(m)
}

// attachmentStays says why an attachment that is in the way has not gone.
func (e *Explainer) attachmentStays(attachment *storagev1.VolumeAttachment) link {
	if attachment.DeletionTimestamp != nil {
		return e.explain(attachment)
	}
	if pods := e.podsNeeding(attachment); len(pods) > 0 {
		return say("%s stays while the volume is needed on %s by %s", e.refs[attachment], attachment.Spec.NodeName, list(e, pods)).
			because(each(pods, func(pod *corev1.Pod) link { return e.stays(pod) })...)
	}
	if hidden := e.unseenUsers(attachment); hidden != nil {
		return say("%s stays while a pod on %s needs the volume, and %s", e.refs[attachment], attachment.Spec.NodeName, hidden.text)
	}
	if attachment.Status.Attached {
		return e.explain(attachment)
	}
	return say("%s is left from an attach to %s that no pod needs", e.refs[attachment], attachment.Spec.NodeName).because(e.unneeded(attachment))
}

func (e *Explainer) unneeded(attachment *storagev1.VolumeAttachment) link {
	volume, node := e.attachedVolume(attachment), get[*corev1.Node](e, "", attachment.Spec.NodeName)
	detach := e.moveOn(attachment, "attach-detach", "delete "+e.refs[attachment].String(), trace.Ref{Kind: "node", Name: attachment.Spec.NodeName})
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
	told := say("%s still lists the volume in status.volumesInUse, so it may be mounted", e.refs[node])
	if !isReady(node) {
		return told.because(e.explain(node), e.forceDetach(attachment, detach), say("the taint %s would end the wait", corev1.TaintNodeOutOfService))
	}
	m := e.kubeletMove(node, node.Name, "unmount it and say so")
	m.plugin = e.nodePlugin(volume.Spec.CSI.Driver, node.Name)
	m.calls = func(step *trace.Step) bool {
		return (step.Verb == "NodeUnpublishVolume" || step.Verb == "NodeUnstageVolume") && isCallOn(step, volume)
	}
	return told.because(e.awaits(m))
}

// onMissingNode explains an attachment that has outlived its Node, whose last word the controller remembers.
func (e *Explainer) onMissingNode(attachment *storagev1.VolumeAttachment, volume *corev1.PersistentVolume, detach move) link {
	ref := trace.Ref{Kind: "node", Name: attachment.Spec.NodeName}
	removal := e.lastChange(ref, func(before, after metav1.Object) bool {
		node, was := before.(*corev1.Node)
		return was && after == nil && slices.Contains(node.Status.VolumesInUse, uniqueName(volume))
	})
	restarted := func(step *trace.Step) bool { return step.Kind == trace.Start && step.N > removal.N }
	if removal == nil || slices.ContainsFunc(e.steps[detach.process], restarted) {
		return e.awaits(detach).because(e.missing(ref))
	}
	return say("%s last said that the volume is in use, and can no longer take that back", ref).because(e.missing(ref), e.forceDetach(attachment, detach))
}

// forceDetach tells of the timer, and of what is left of it if the trace shows when it began.
func (e *Explainer) forceDetach(attachment *storagev1.VolumeAttachment, detach move) link {
	told := say("attach-detach detaches by force %v after the last pod there let go", maxWaitForUnmount)
	var since time.Duration
	if owner := e.attachedVolume(attachment).Spec.ClaimRef; owner != nil {
		needs := func(object metav1.Object) bool {
			pod, is := object.(*corev1.Pod)
			return is && pod.Spec.NodeName == attachment.Spec.NodeName && !hasEnded(pod) && slices.Contains(claimNames(pod), owner.Name)
		}
		for ref := range e.changes {
			if ref.Kind != "pod" || ref.Namespace != owner.Namespace {
				continue
			}
			if step := e.lastChange(ref, func(before, after metav1.Object) bool { return needs(before) && !needs(after) }); step != nil {
				since = max(since, step.Time)
			}
		}
	}
	// The timer lives in the controller's memory.
	for _, step := range e.steps[detach.process] {
		if step.Kind == trace.Start && since > 0 {
			since = max(since, step.Time)
		}
	}
	left := since + maxWaitForUnmount - e.state.Now
	if e.isStopped(detach.process) || since > 0 && left < 0 {
		return e.awaits(detach)
	} else if since > 0 {
		told.text += fmt.Sprintf(", which is in about %v", left.Round(time.Second))
	}
	return told
}

// attaching says what keeps a volume from being attached to a pod's node, or gives nil.
func (e *Explainer) attaching(pod *corev1.Pod, volume *corev1.PersistentVolume, node *corev1.Node) *link {
	if driver := get[*storagev1.CSIDriver](e, "", volume.Spec.CSI.Driver); driver != nil && !ptr.Deref(driver.Spec.AttachRequired, true) {
		return nil
	}
	told := say("it waits for %s to be attached to %s", e.refs[volume], node.Name)
	var holders []*storagev1.VolumeAttachment
	for _, attachment := range e.attachmentsOf(volume) {
		switch {
		case attachment.Spec.NodeName != node.Name:
			if attachment.Status.Attached {
				holders = append(holders, attachment)
			}
		case attachment.DeletionTimestamp != nil || !attachment.Status.Attached:
			return new(told.because(e.explain(attachment)))
		case !e.sees("node", ""), slices.ContainsFunc(node.Status.VolumesAttached, func(v corev1.AttachedVolume) bool { return v.Name == uniqueName(volume) }):
			return nil
		default:
			m := e.moveOn(node, "attach-detach", "list it in the Node's status.volumesAttached", e.refs[attachment])
			m.timer = "it polls the VolumeAttachment on a timer"
			return new(told.because(e.awaits(m)))
		}
	}
	shared := slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany)
	if len(holders) > 0 && !shared {
		return new(told.because(say("Multi-Attach: the volume is for one node at a time, and %s has it", holders[0].Spec.NodeName).
			because(each(holders, e.attachmentStays)...)))
	}
	if e.mayNotAttach(volume.Spec.CSI.Driver) {
		return nil
	}
	return new(told.because(e.awaits(e.moveOn(pod, "attach-detach", "create a VolumeAttachment", trace.Ref{Kind: "va", Name: attachmentName(volume, node.Name)}))))
}

func attachmentName(volume *corev1.PersistentVolume, node string) string {
	return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(volume.Spec.CSI.VolumeHandle+volume.Spec.CSI.Driver+node)))
}
