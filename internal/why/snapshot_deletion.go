package why

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	claimAsSource     = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
	snapshotAsSource  = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection"
	snapshotBound     = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"
	snapshotInRestore = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection"
	contentBound      = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"

	beingCreated = "snapshot.storage.kubernetes.io/volumesnapshot-being-created"
	beingDeleted = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
)

func (e *Explainer) snapshotProtection(claim *corev1.PersistentVolumeClaim) link {
	var unready []*snapshotv1.VolumeSnapshot
	m := e.moveOn(claim, snapshotController, "remove finalizer "+claimAsSource)
	for _, snapshot := range all[*snapshotv1.VolumeSnapshot](e, nil) {
		if snapshot.Namespace == claim.Namespace && ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "") == claim.Name {
			m.objects = append(m.objects, e.refs[snapshot])
			if !snapshotIsReady(snapshot) {
				unready = append(unready, snapshot)
			}
		}
	}
	if len(unready) > 0 {
		return say("finalizer %s stays while a snapshot of it is not ready", claimAsSource).
			because(each(unready, func(snapshot *snapshotv1.VolumeSnapshot) link { return e.explain(snapshot) })...)
	}
	if len(m.objects) == 1 {
		m.timer = "it does so only as it syncs a snapshot of the claim, and there is none: remove the finalizer yourself"
	}
	return e.awaits(m)
}

func (e *Explainer) snapshotFinalizer(snapshot *snapshotv1.VolumeSnapshot, finalizer string) link {
	content := e.contentOf(snapshot)
	restores := all(e, func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Namespace == snapshot.Namespace && restoredFrom(claim) == snapshot.Name && claim.Status.Phase == corev1.ClaimPending
	})
	switch {
	case len(restores) > 0 && (content != nil || finalizer == snapshotInRestore):
		return say("finalizer %s stays while a claim that is restored from it is Pending", finalizer).
			because(each(restores, func(claim *corev1.PersistentVolumeClaim) link { return e.explain(claim) })...)
	case finalizer == snapshotInRestore:
		m := e.moveOn(snapshot, "provisioner", "remove finalizer "+finalizer)
		if content != nil {
			m = e.sidecarMove(snapshot, content.Spec.Driver, "provisioner", m.task)
		}
		m.timer = "it looks for such leftovers on a timer"
		return e.awaits(m)
	case finalizer == snapshotAsSource || content == nil || content.Spec.DeletionPolicy != snapshotv1.VolumeSnapshotContentDelete:
		return e.awaits(e.controllerMove(snapshot, "remove finalizer "+finalizer))
	}
	told := say("finalizer %s stays until its content is gone", finalizer)
	if content.DeletionTimestamp == nil || !metav1.HasAnnotation(content.ObjectMeta, beingDeleted) {
		return told.because(e.awaits(e.controllerMove(snapshot, "delete "+e.refs[content].String())))
	}
	return told.because(e.explain(content))
}

func (e *Explainer) contentFinalizer(content *snapshotv1.VolumeSnapshotContent) link {
	unbound := content.Spec.Source.SnapshotHandle != nil && content.Spec.VolumeSnapshotRef.UID == ""
	switch snapshot := e.snapshotOf(content); {
	case unbound:
	case metav1.HasAnnotation(content.ObjectMeta, beingCreated):
		return say("finalizer %s stays until CreateSnapshot has a final answer, lest a snapshot leak", contentBound).because(e.awaits(e.cutting(content)))
	case metav1.HasAnnotation(content.ObjectMeta, beingDeleted):
	case snapshot == nil:
		return say("finalizer %s stays until the content has the annotation %s, and with %s gone only you can add it", contentBound, beingDeleted, ownerOf(content))
	case snapshot.DeletionTimestamp == nil:
		return say("finalizer %s stays until its snapshot is deleted", contentBound).because(e.stays(snapshot))
	default:
		return e.awaits(e.controllerMove(snapshot, "mark the content as being deleted"))
	}
	if content.Spec.DeletionPolicy != snapshotv1.VolumeSnapshotContentDelete {
		return e.awaits(e.snapshotterMove(content, "remove finalizer "+contentBound))
	}
	m := e.snapshotterMove(content, "delete the driver's snapshot and remove finalizer "+contentBound, "DeleteSnapshot")
	m.warnings = []string{"SnapshotDeleteError"}
	return e.awaits(m)
}
