package why

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/partial"
	"github.com/csisim/csisim/sim/trace"
)

// partialCauses returns the causes that rest only on fields which are shown.
func (e *Explainer) partialCauses(object metav1.Object) (causes []fact) {
	if object.GetDeletionTimestamp() != nil {
		causes = e.partialDeletion(object)
	} else {
		switch o := object.(type) {
		case *corev1.Pod:
			causes = e.partialPod(o)
		case *corev1.PersistentVolumeClaim:
			causes = e.partialClaim(o)
		case *corev1.PersistentVolume:
			causes = e.partialVolume(o)
		case *snapshotv1.VolumeSnapshot:
			if content := find[*snapshotv1.VolumeSnapshotContent](e, "", contentName(o)); content != nil && e.isUnsettled(content) {
				causes = []fact{factf("it is ready when its content is").because(e.explain(content))}
			} else if (o.Status == nil || *o.Status == snapshotv1.VolumeSnapshotStatus{}) && e.shows(o, "status.readyToUse") && len(e.reportsOf(o)) == 0 {
				causes = []fact{factf("it has no status, so the snapshot controller has not begun on it: see whether one is running, and read its log").
					unresolved().blockedBy(Blocker{Type: Silent, Object: e.refs[o], Role: names.SnapshotController})}
			}
		case *corev1.Node:
			causes = []fact{factf("its kubelet has stopped reporting, or reports a fault")}
			if ready := readyCondition(o); ready.Message != "" {
				causes = []fact{factf("its Ready condition is %s: %s", ready.Status, ready.Message)}
			}
		}
	}
	if len(causes) == 0 {
		causes = []fact{{text: "what is shown of it does not say why", open: true, filler: true}}
	}
	return causes
}

func (e *Explainer) isUnsettled(object metav1.Object) bool {
	_, settled := e.status(object)
	return !settled
}

var driverPodName = regexp.MustCompile(`csi|provisioner`)

func (e *Explainer) partialPod(pod *corev1.Pod) (causes []fact) {
	if other := waitAfterMounting(pod); other != nil {
		causes = []fact{other.unresolved()}
		if driverPodName.MatchString(pod.Name) {
			causes = append(causes, factf("going by its name it is part of a storage driver, whose volumes wait until it runs").unresolved())
		}
		return causes
	}
	if node := find[*corev1.Node](e, "", pod.Spec.NodeName); node != nil && isDown(node) {
		return []fact{factf("its node is not Ready").because(e.explain(node))}
	}
	for _, name := range apiobject.ClaimNames(pod) {
		ref, claim := trace.Ref{Kind: names.PVC, Namespace: pod.Namespace, Name: name}, find[*corev1.PersistentVolumeClaim](e, pod.Namespace, name)
		switch {
		case claim == nil:
			causes = append(causes, fact{text: "it uses " + ref.String() + ", which is not shown", open: true, filler: true}.
				blockedBy(Blocker{Type: NotShown, Object: ref}))
		case e.inChain[claim]:
		case claim.Status.Phase != corev1.ClaimBound && e.isUnsettled(claim) && claim.DeletionTimestamp == nil:
			causes = append(causes, factf("it needs %s", ref).because(e.explain(claim)))
		default:
			for _, attachment := range e.shownAttachments(claim.Spec.VolumeName) {
				if e.isUnsettled(attachment) && (attachment.DeletionTimestamp != nil || attachment.Spec.NodeName == pod.Spec.NodeName) {
					causes = append(causes, factf("its volume %s has an unfinished attach or detach", volumeRef(claim.Spec.VolumeName)).because(e.explain(attachment)))
				}
			}
		}
	}
	return causes
}

// isDown reports whether a node shows that it is not Ready.
func isDown(node *corev1.Node) bool { return !isReady(node) && readyCondition(node).Status != "" }

func (e *Explainer) shownAttachments(volume string) []*storagev1.VolumeAttachment {
	return findAll(e, func(attachment *storagev1.VolumeAttachment) bool {
		return volume != "" && volumeName(attachment) == volume
	})
}

func (e *Explainer) partialClaim(claim *corev1.PersistentVolumeClaim) []fact {
	volume := find[*corev1.PersistentVolume](e, "", claim.Spec.VolumeName)
	switch {
	case claim.Status.Phase == corev1.ClaimLost:
		return []fact{factf("the PersistentVolume that it was bound to is gone, or has become another claim's")}
	case claim.Status.Phase == corev1.ClaimBound:
		if volume != nil && hasStaleResize(claim, volume) {
			return []fact{e.staleResize(claim)}
		} else if e.grownVolume(claim) != nil {
			return []fact{factf("the disk has grown, and a kubelet has yet to grow the file system, which takes a pod that has it mounted").
				unresolved().blockedBy(e.blocker(ResizeOnNode, claim))}
		}
		return nil
	case claim.Status.Phase != corev1.ClaimPending:
		return nil
	case volume != nil:
		if reasons := e.shownMismatches(claim, volume); len(reasons) > 0 {
			return []fact{factf("its spec.volumeName ties it to %s, which %s", e.refs[volume], strings.Join(reasons, ", and ")).
				blockedBy(e.volumeBlockers(claim, volume)...)}
		}
		return nil
	case claim.Spec.VolumeName != "":
		tied := volumeRef(claim.Spec.VolumeName)
		return []fact{fact{text: "its spec.volumeName ties it to " + tied.String() + ", which is not shown", open: true, filler: true}.
			blockedBy(Blocker{Type: NotShown, Object: tied})}
	}
	var causes []fact
	if name := claim.Annotations[partial.MissingClassKey]; name != "" {
		causes = append(causes, factf("it asks for the StorageClass %s, which kubectl does not list, so no volume is made for it", name).
			blockedBy(Blocker{Type: Missing, Object: trace.Ref{Kind: names.SC, Name: name}}))
	}
	if snapshot := find[*snapshotv1.VolumeSnapshot](e, claim.Namespace, restoredFrom(claim)); snapshot != nil && e.isUnsettled(snapshot) {
		causes = append(causes, factf("it is restored from %s, which must be ready and not being deleted", e.refs[snapshot]).because(e.explain(snapshot)))
	}
	reports := e.reportsOf(claim)
	waitsForPod := len(reports) > 0 && strings.Contains(reports[0].intro, "WaitFor")
	class := find[*storagev1.StorageClass](e, "", storagehelpers.GetPersistentVolumeClaimClass(claim))
	if users, listed := claim.Annotations[partial.UsedByKey]; waitsForPod && listed && users == "" {
		causes = append(causes, factf("its class is WaitForFirstConsumer, so it gets a volume once a pod uses it, and no pod does").
			blockedBy(e.blocker(NoConsumer, claim)))
	} else if waitsForPod && listed {
		causes = append(causes, e.unscheduledUsers(claim)...)
	}
	// An existing volume is of interest only if none is going to be made.
	static := class != nil && class.Provisioner == storagehelpers.NotSupportedProvisioner ||
		storagehelpers.GetPersistentVolumeClaimClass(claim) == "" && e.shows(claim, "spec.storageClassName") ||
		len(reports) > 0 && slices.ContainsFunc(e.blockersIn(reports[0], claim), func(b Blocker) bool { return b.Type == NoClass || b.Type == Missing })
	isCandidate := func(v *corev1.PersistentVolume) bool {
		owner := v.Spec.ClaimRef
		return static && v.Status.Phase != corev1.VolumeBound ||
			isReleased(v) && len(reports) == 0 && owner != nil && owner.Name == claim.Name && sameNamespace(owner.Namespace, claim.Namespace)
	}
	for _, volume := range findAll(e, isCandidate) {
		if reasons := e.shownMismatches(claim, volume); len(reasons) > 0 {
			causes = append(causes, factf("it cannot take %s, which %s", e.refs[volume], strings.Join(reasons, ", and ")).
				blockedBy(e.volumeBlockers(claim, volume)...))
		}
	}
	if len(causes)+len(reports) == 0 {
		name := storagehelpers.GetPersistentVolumeClaimClass(claim)
		causes = append(causes, factf("no Event is shown for it, and the reason would be in one").unresolved().
			blockedBy(Blocker{Type: NotShown, Object: trace.Ref{Kind: names.SC, Name: name}}))
	}
	return truncate(causes)
}

func (e *Explainer) unscheduledUsers(claim *corev1.PersistentVolumeClaim) []fact {
	return explainEach(e.shownUsers(claim), func(ref trace.Ref) fact {
		head := factf("it gets a volume once the scheduler picks a node for %s", ref)
		if pod := find[*corev1.Pod](e, ref.Namespace, ref.Name); pod != nil && !e.inChain[pod] && e.isUnsettled(pod) {
			return head.because(e.explain(pod))
		}
		return head.unresolved().blockedBy(Blocker{Type: NotShown, Object: ref})
	})
}

// shownMismatches is mismatches for the fields that both objects show.
func (e *Explainer) shownMismatches(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (reasons []string) {
	differs := func(does bool, format string, values ...any) {
		if does {
			reasons = append(reasons, fmt.Sprintf(format, values...))
		}
	}
	differs(isReleased(volume), "is %s, and so still names a deleted claim", volume.Status.Phase)
	if owner := volume.Spec.ClaimRef; owner != nil && owner.Name != "" && !isReleased(volume) {
		differs(owner.Name != claim.Name || !sameNamespace(owner.Namespace, claim.Namespace), "belongs to %s", claimRef(owner.Namespace, owner.Name))
	}
	has, wants := volume.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	differs(!has.IsZero() && has.Cmp(*wants) < 0, "has %s of the %s asked for", has, wants)
	class, wanted := storagehelpers.GetPersistentVolumeClass(volume), storagehelpers.GetPersistentVolumeClaimClass(claim)
	differs(class != wanted && (class != "" || e.shows(volume, "spec.storageClassName")) && (wanted != "" || e.shows(claim, "spec.storageClassName")),
		"has class %q, not %q", class, wanted)
	differs(len(volume.Spec.AccessModes) > 0 && !storagehelpers.CheckAccessModes(claim, volume),
		"offers %v, not %v", volume.Spec.AccessModes, claim.Spec.AccessModes)
	return reasons
}

func (e *Explainer) partialVolume(volume *corev1.PersistentVolume) []fact {
	switch policy := volume.Spec.PersistentVolumeReclaimPolicy; {
	case !isReleased(volume):
		return nil
	case volume.Status.Phase == corev1.VolumeFailed:
		return []fact{factf("its claim is gone, and its reclaim policy could not be carried out").unresolved().blockedBy(e.blocker(Unreclaimed, volume))}
	case policy == corev1.PersistentVolumeReclaimRetain:
		return []fact{factf("its claim is gone, and its reclaim policy is Retain").because(e.retained(volume))}
	case policy == corev1.PersistentVolumeReclaimDelete:
		head := factf("its claim is gone, and its reclaim policy is Delete").blockedBy(e.blocker(Unreclaimed, volume))
		if attachments := e.shownAttachments(volume.Name); len(attachments) > 0 {
			return []fact{head.because(factf("the provisioner deletes no volume that has a VolumeAttachment").
				because(explainEach(attachments, e.attachmentStillExists)...))}
		}
		head.text += ", so its provisioner has yet to delete the disk"
		return []fact{head.unresolved().blockedBy(Blocker{Type: Silent, Object: e.refs[volume], Role: names.Provisioner, Driver: driverOf(volume)})}
	}
	return nil
}
