package why

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/sim/trace"
)

func (e *Explainer) volumeStatus(volume *corev1.PersistentVolume) (string, bool) {
	owner := volume.Spec.ClaimRef
	switch phase := cmp.Or(volume.Status.Phase, corev1.VolumePending); {
	case phase == corev1.VolumeBound && owner != nil:
		return fmt.Sprintf("is Bound to %s", claimRef(owner.Namespace, owner.Name)), e.claimOf(volume) != nil || !e.sees("pvc", owner.Namespace)
	case phase == corev1.VolumeAvailable && owner != nil:
		return fmt.Sprintf("is Available, and reserved for %s", claimRef(owner.Namespace, owner.Name)), true
	default:
		return "is " + string(phase), phase == corev1.VolumeAvailable
	}
}

// claimOf gives the very claim that a volume's claimRef names, not a later one of that name.
func (e *Explainer) claimOf(volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	if owner := volume.Spec.ClaimRef; owner != nil {
		if claim := get[*corev1.PersistentVolumeClaim](e, owner.Namespace, owner.Name); claim != nil && (owner.UID == "" || owner.UID == claim.UID) {
			return claim
		}
	}
	return nil
}

func isReleased(volume *corev1.PersistentVolume) bool {
	return volume.Status.Phase == corev1.VolumeReleased || volume.Status.Phase == corev1.VolumeFailed
}

func driverOf(volume *corev1.PersistentVolume) string {
	switch {
	case volume == nil:
		return ""
	case volume.Spec.CSI != nil:
		return volume.Spec.CSI.Driver
	}
	return cmp.Or(volume.Annotations[storagehelpers.AnnMigratedTo], volume.Annotations[storagehelpers.AnnDynamicallyProvisioned])
}

// isCallOn reports whether a CSI step is about a volume's disk.
func isCallOn(step *trace.Step, volume *corev1.PersistentVolume) bool {
	return volume != nil && volume.Spec.CSI != nil && step.Object.Name == volume.Spec.CSI.VolumeHandle
}

func (e *Explainer) unsettledVolume(volume *corev1.PersistentVolume) []link {
	owner := volume.Spec.ClaimRef
	switch {
	case owner == nil || owner.UID == "":
		return []link{e.awaits(e.moveOn(volume, "binder", "mark it Available"))}
	case !isReleased(volume) && e.claimOf(volume) != nil:
		return []link{e.awaits(e.moveOn(volume, "binder", "bind it", claimRef(owner.Namespace, owner.Name)))}
	case !isReleased(volume):
		return []link{e.releasing(volume)}
	case volume.Status.Phase == corev1.VolumeFailed:
		return []link{say("its claim is gone, and reclaim policy %s could not be carried out: %s", volume.Spec.PersistentVolumeReclaimPolicy,
			cmp.Or(volume.Status.Message, "its status gives no reason"))}
	}
	told := say("it no longer serves %s, and its reclaim policy is %s", claimRef(owner.Namespace, owner.Name), volume.Spec.PersistentVolumeReclaimPolicy)
	switch volume.Spec.PersistentVolumeReclaimPolicy {
	case corev1.PersistentVolumeReclaimDelete:
		return []link{told.because(e.deleting(volume))}
	case corev1.PersistentVolumeReclaimRecycle:
		return []link{told.because(e.awaits(e.moveOn(volume, "binder", "recycle it")))}
	}
	return []link{told.because(say("the data is kept from every new claim until you remove spec.claimRef or delete the volume"))}
}

func (e *Explainer) releasing(volume *corev1.PersistentVolume) link {
	if owner := volume.Spec.ClaimRef; owner != nil {
		claim := claimRef(owner.Namespace, owner.Name)
		if !e.sees("pvc", owner.Namespace) {
			return e.missing(claim)
		}
		return e.awaits(e.moveOn(volume, "binder", fmt.Sprintf("release it, though its %s is gone", claim), claim))
	}
	return e.awaits(e.moveOn(volume, "binder", "mark it Available"))
}

func (e *Explainer) deleting(volume *corev1.PersistentVolume) link {
	driver := cmp.Or(volume.Annotations[storagehelpers.AnnMigratedTo], volume.Annotations[storagehelpers.AnnDynamicallyProvisioned], driverOf(volume))
	if driver == "" {
		return e.awaits(e.moveOn(volume, "binder", "delete it, or mark it Failed"))
	}
	if attachments := e.attachmentsOf(volume); len(attachments) > 0 {
		return say("the provisioner deletes no volume that has a VolumeAttachment").because(each(attachments, e.attachmentStays)...)
	}
	m := e.sidecarMove(volume, driver, "provisioner", "delete the disk and let the PersistentVolume go")
	m.warnings = []string{"VolumeFailedDelete"}
	m.calls = func(step *trace.Step) bool { return step.Verb == "DeleteVolume" && isCallOn(step, volume) }
	return e.awaits(m)
}

// untilReleased explains a finalizer that nobody looks at while the volume is Bound.
func (e *Explainer) untilReleased(volume *corev1.PersistentVolume, finalizer string, afterwards func() link) link {
	if volume.Status.Phase != corev1.VolumeBound {
		return afterwards()
	}
	told := say("finalizer %s stays while the volume is Bound", finalizer)
	if claim := e.claimOf(volume); claim != nil {
		return told.because(e.stays(claim))
	}
	return told.because(e.releasing(volume))
}

func (e *Explainer) reclaimFinalizer(volume *corev1.PersistentVolume, finalizer string) link {
	if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return e.awaits(e.sidecarMove(volume, driverOf(volume), "provisioner", "remove finalizer "+finalizer))
	}
	told := say("finalizer %s stays until the disk is deleted", finalizer)
	if volume.Status.Phase != corev1.VolumeReleased {
		return told.because(say("the provisioner deletes only Released volumes, and this one is %s", volume.Status.Phase))
	}
	return told.because(e.deleting(volume))
}
