package why

import (
	"cmp"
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

func (e *Explainer) partialDeletion(object metav1.Object) (causes []fact) {
	finalizers := object.GetFinalizers()
	switch o := object.(type) {
	case *corev1.Pod:
		head := factf("its kubelet has yet to confirm that it has stopped and that its volumes are unmounted").
			blockedBy(Blocker{Type: TerminatingPod, Object: e.refs[o], Node: o.Spec.NodeName})
		if node := find[*corev1.Node](e, "", o.Spec.NodeName); node != nil && isDown(node) {
			causes = append(causes, head.because(e.explain(node)))
		} else if len(finalizers) == 0 {
			head.text = "unless it has a finalizer, " + head.text
			causes = append(causes, head.unresolved().blockedBy(Blocker{Type: Silent, Object: e.refs[o], Role: names.Kubelet, Node: o.Spec.NodeName}))
		}
	case *corev1.PersistentVolumeClaim:
		if len(finalizers) == 0 && len(e.shownUsers(o)) > 0 {
			finalizers = []string{claimProtectionFinalizer}
		} else if unready := e.unreadySnapshotsOf(o); len(finalizers) == 0 && len(unready) > 0 {
			causes = append(causes, factf("its finalizers are not shown; one stays while a snapshot of it is not ready, as %s is not",
				e.refs[unready[0]]).unresolved())
		} else if len(finalizers) == 0 {
			causes = append(causes, factf("its finalizers keep it, and are not shown; the usual one stays while any pod uses the claim").unresolved())
		}
	case *corev1.PersistentVolume:
		if len(finalizers) == 0 && o.Spec.ClaimRef != nil {
			if claim := find[*corev1.PersistentVolumeClaim](e, o.Spec.ClaimRef.Namespace, o.Spec.ClaimRef.Name); claim != nil && claim.Spec.VolumeName == o.Name {
				causes = append(causes, e.shownClaim(o, factf("a volume stays while it is bound to a claim")))
			}
		}
		if attachments := e.shownAttachments(o.Name); len(finalizers) == 0 && len(attachments) > 0 {
			causes = append(causes, factf("a volume stays while it has a VolumeAttachment").because(explainEach(attachments, e.attachmentStillExists)...))
		}
		if len(finalizers)+len(causes) == 0 {
			causes = append(causes, factf("its finalizers keep it, and are not shown; the usual ones stay while its claim exists, "+
				"while it has a VolumeAttachment, and until its disk is deleted").unresolved())
		}
	case *corev1.Namespace:
		for _, content := range findAll(e, func(c metav1.Object) bool { return c.GetNamespace() == o.Name && c.GetDeletionTimestamp() != nil }) {
			causes = append(causes, factf("a namespace goes only when it is empty").because(e.explain(content)))
		}
	}
	for _, name := range finalizers {
		causes = append(causes, e.partialFinalizer(object, name))
	}
	return causes
}

// finalizerPurposes completes "finalizer NAME stays" for those that a partial object cannot be followed through.
var finalizerPurposes = map[string]string{
	"kubernetes.io/pv-protection":                          "while the volume is Bound",
	"kubernetes.io/vac-protection":                         "while a claim or volume names the class",
	"provisioner.storage.kubernetes.io/cloning-protection": "while a clone of it is Pending",
	storagehelpers.PVDeletionProtectionFinalizer:           "until the volume is Released and the provisioner has deleted the disk",
	storagehelpers.PVDeletionInTreeProtectionFinalizer:     "until the volume is Released and kube-controller-manager has deleted the disk",
	claimAsSource:                    "while a snapshot of it is not ready",
	snapshotAsSource:                 "while a claim is being restored from it",
	snapshotInRestore:                "while a claim is being restored from it",
	snapshotBound:                    "until its content is gone",
	contentBound:                     "until its snapshot is deleted and the driver's snapshotter has dealt with it",
	metav1.FinalizerDeleteDependents: "until what it owns is gone",
	metav1.FinalizerOrphanDependents: "until what it owns has been released",
}

func (e *Explainer) partialFinalizer(object metav1.Object, name string) fact {
	purpose, known := finalizerPurposes[name]
	head := factf("finalizer %s stays %s", name, purpose)
	byAttacher := strings.HasPrefix(name, "external-attacher/")
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		if name == claimProtectionFinalizer {
			return e.shownProtection(o)
		} else if unready := e.unreadySnapshotsOf(o); name == claimAsSource && len(unready) > 0 {
			return e.heldBySnapshots(o, unready)
		} else if name == claimAsSource {
			return head.because(e.omitted(names.VS, o.Namespace))
		}
	case *corev1.PersistentVolume:
		if attachments := e.shownAttachments(o.Name); byAttacher {
			head = factf("finalizer %s stays while the volume has a VolumeAttachment", name)
			if len(attachments) > 0 {
				return head.because(explainEach(attachments, e.attachmentStillExists)...)
			}
			return head.unresolved().blockedBy(Blocker{Type: NotShown, Object: trace.Ref{Kind: names.VA}})
		} else if name == storagehelpers.PVDeletionProtectionFinalizer && o.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
			return factf("finalizer %s is for a volume whose disk is to be deleted, but its reclaim policy is Retain; "+
				"a provisioner that is old, or not running, leaves it there", name)
		} else if known && o.Status.Phase == corev1.VolumeBound {
			return e.shownClaim(o, head)
		}
	case *storagev1.VolumeAttachment:
		if byAttacher {
			return factf("finalizer %s stays until the attacher has detached the volume", name).unresolved().
				blockedBy(Blocker{Type: Silent, Object: e.refs[o], Role: names.Attacher, Driver: o.Spec.Attacher})
		}
	case *snapshotv1.VolumeSnapshot:
		if content := find[*snapshotv1.VolumeSnapshotContent](e, "", contentName(o)); name == snapshotBound && content != nil && e.isUnsettled(content) {
			return head.because(e.explain(content))
		}
	case *snapshotv1.VolumeSnapshotContent:
		if name == contentBound && metav1.HasAnnotation(o.ObjectMeta, beingCreated) {
			return factf("finalizer %s stays until CreateSnapshot has a final answer, which its annotation %s says it has not", name, beingCreated).
				blockedBy(Blocker{Type: Silent, Object: e.refs[o], Role: names.Snapshotter, Driver: o.Spec.Driver})
		} else if name == contentBound {
			return head.unresolved().blockedBy(Blocker{Type: Silent, Object: e.refs[o], Role: names.Snapshotter, Driver: o.Spec.Driver})
		}
	}
	if known {
		return head.unresolved()
	}
	return e.otherFinalizer(object, name)
}

func (e *Explainer) unreadySnapshotsOf(claim *corev1.PersistentVolumeClaim) []*snapshotv1.VolumeSnapshot {
	return findAll(e, func(snapshot *snapshotv1.VolumeSnapshot) bool {
		source := snapshot.Spec.Source.PersistentVolumeClaimName
		return source != nil && *source == claim.Name && sameNamespace(snapshot.Namespace, claim.Namespace) &&
			!snapshotIsReady(snapshot) && e.isUnsettled(snapshot)
	})
}

// shownClaim continues the chain of a deleted volume that is still bound.
func (e *Explainer) shownClaim(volume *corev1.PersistentVolume, head fact) fact {
	owner := volume.Spec.ClaimRef
	if owner == nil {
		return head
	}
	ref := trace.Ref{Kind: names.PVC, Namespace: owner.Namespace, Name: owner.Name}
	head = head.blockedBy(Blocker{Type: BoundToClaim, Object: e.refs[volume], Other: ref})
	if claim := find[*corev1.PersistentVolumeClaim](e, owner.Namespace, owner.Name); claim != nil {
		return head.because(e.stillExists(claim))
	}
	return head.because(factf("it is still Bound to %s", ref).blockedBy(Blocker{Type: NotShown, Object: ref}))
}

// shownUsers names the pods that are shown to use a claim.
func (e *Explainer) shownUsers(claim *corev1.PersistentVolumeClaim) (users []trace.Ref) {
	for _, pod := range findAll(e, func(pod *corev1.Pod) bool {
		// A manifest alone does not show that the pod exists.
		return sameNamespace(pod.Namespace, claim.Namespace) && slices.Contains(apiobject.ClaimNames(pod), claim.Name) &&
			(pod.Status.Phase != "" || pod.DeletionTimestamp != nil)
	}) {
		users = append(users, trace.Ref{Kind: names.Pod, Namespace: cmp.Or(pod.Namespace, claim.Namespace), Name: pod.Name})
	}
	for name := range strings.SplitSeq(claim.Annotations[partial.UsedByKey], ",") {
		if name != "" && !slices.ContainsFunc(users, func(user trace.Ref) bool { return user.Name == name }) {
			users = append(users, trace.Ref{Kind: names.Pod, Namespace: claim.Namespace, Name: name})
		}
	}
	return users
}

// shownProtection is claimProtection for a dump that may not have every pod.
func (e *Explainer) shownProtection(claim *corev1.PersistentVolumeClaim) fact {
	head := factf("finalizer %s stays while a pod on a node uses the claim, even one that has ended", claimProtectionFinalizer)
	users := slices.DeleteFunc(e.shownUsers(claim), func(ref trace.Ref) bool {
		pod := find[*corev1.Pod](e, ref.Namespace, ref.Name)
		return pod != nil && pod.Spec.NodeName == "" && e.shows(pod, "spec.nodeName")
	})
	if _, listed := claim.Annotations[partial.UsedByKey]; len(users) == 0 && listed {
		return head.because(factf("no such pod is listed, so kube-controller-manager should have removed it: see whether that is running, and read its log").
			unresolved().blockedBy(Blocker{Type: Silent, Object: e.refs[claim], Role: names.PVCProtection}))
	} else if len(users) == 0 {
		return head.because(e.omitted(names.Pod, claim.Namespace).blockedBy(e.blocker(NotShown, claim)))
	}
	return head.because(explainEach(users, func(ref trace.Ref) fact {
		user := factf("it is used by %s", ref)
		pod := find[*corev1.Pod](e, ref.Namespace, ref.Name)
		if pod != nil {
			user = user.because(e.stillExists(pod))
		}
		if pod == nil || pod.DeletionTimestamp == nil {
			user = user.blockedBy(Blocker{Type: UsesDeletedClaim, Object: ref, Other: e.refs[claim]})
		}
		return user
	})...)
}
