package binder

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/internal/quantity"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller.go: bind, bindVolumeToClaim, bindClaimToVolume,
//     unbindVolume, updateVolumePhase, updateClaimStatus

// preResizeCapacity is the annotation that holds a volume's old size while its file system has not been expanded yet.
const preResizeCapacity = "volume.alpha.kubernetes.io/pre-resize-capacity"

// bind makes up to four writes: the volume, its status, the claim and its status. Each is skipped if it would change
// nothing, so a later call continues where a failed one stopped. The volume is written first because that write acts
// as the lock: if two claims want the volume, one of them gets a Conflict.
func (c *controller) bind(ctx context.Context, volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) error {
	volume, err := c.bindVolumeToClaim(ctx, volume, claim)
	if err != nil {
		return err
	}
	if volume, err = c.updateVolumePhase(ctx, volume, v1.VolumeBound, ""); err != nil {
		return err
	}
	if claim, err = c.bindClaimToVolume(ctx, claim, volume); err != nil {
		return err
	}
	return c.updateClaimStatus(ctx, claim, v1.ClaimBound, volume)
}

// bindVolumeToClaim sets the volume's claimRef, with the claim's UID. Unless the user had pre-bound the volume to
// this claim, it also sets the bound-by-controller annotation, which unbindVolume reads.
func (c *controller) bindVolumeToClaim(
	ctx context.Context, volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim,
) (*v1.PersistentVolume, error) {
	if storagehelpers.IsVolumeBoundToClaim(volume, claim) && volume.Spec.ClaimRef.UID != "" {
		return volume, nil
	}
	volume, _, err := storagehelpers.GetBindVolumeToClaim(volume, claim)
	if err != nil {
		return nil, err
	}
	return c.saveVolume(ctx, volume)
}

// bindClaimToVolume sets the claim's volumeName and the bind-completed annotation in one write. From then on the
// claim goes to syncBoundClaim, and the scheduler treats it as bound.
func (c *controller) bindClaimToVolume(
	ctx context.Context, claim *v1.PersistentVolumeClaim, volume *v1.PersistentVolume,
) (*v1.PersistentVolumeClaim, error) {
	if claim.Spec.VolumeName == volume.Name && metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted) {
		return claim, nil
	}
	claim = claim.DeepCopy()
	if claim.Spec.VolumeName != volume.Name {
		claim.Spec.VolumeName = volume.Name
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnBoundByController, "yes")
	}
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnBindCompleted, "yes")
	return c.saveClaim(ctx, claim)
}

// unbindVolume makes a volume Available again. If a controller chose the claim, the whole claimRef is removed. If the
// user did, only the UID is removed, so the volume stays reserved for a claim of that name.
func (c *controller) unbindVolume(ctx context.Context, volume *v1.PersistentVolume) error {
	volume = volume.DeepCopy()
	if metav1.HasAnnotation(volume.ObjectMeta, storagehelpers.AnnBoundByController) {
		volume.Spec.ClaimRef = nil
		delete(volume.Annotations, storagehelpers.AnnBoundByController)
	} else {
		volume.Spec.ClaimRef.UID = ""
	}
	volume, err := c.saveVolume(ctx, volume)
	if err != nil {
		return err
	}
	_, err = c.updateVolumePhase(ctx, volume, v1.VolumeAvailable, "")
	return err
}

func (c *controller) updateVolumePhase(
	ctx context.Context, volume *v1.PersistentVolume, phase v1.PersistentVolumePhase, message string,
) (*v1.PersistentVolume, error) {
	if volume.Status.Phase == phase {
		return volume, nil
	}
	volume = volume.DeepCopy()
	volume.Status.Phase, volume.Status.Message = phase, message
	saved, err := c.client.CoreV1().PersistentVolumes().UpdateStatus(ctx, volume, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	c.volumes.store(saved)
	klog.FromContext(ctx).V(2).Info("Volume entered phase", "volumeName", saved.Name, "phase", phase)
	return saved, nil
}

// updateClaimStatus sets the claim's phase, and copies the volume's access modes, capacity and attributes class into
// its status. A nil volume clears them.
func (c *controller) updateClaimStatus(
	ctx context.Context, claim *v1.PersistentVolumeClaim, phase v1.PersistentVolumeClaimPhase, volume *v1.PersistentVolume,
) error {
	old := claim.Status
	if old.Phase == phase {
		if volume != nil && slices.Equal(old.AccessModes, volume.Spec.AccessModes) {
			return nil
		}
		if volume == nil && len(old.AccessModes) == 0 && len(old.Capacity) == 0 && old.CurrentVolumeAttributesClassName == nil {
			return nil
		}
	}

	claim = claim.DeepCopy()
	status := &claim.Status
	status.Phase = phase
	if volume == nil {
		status.AccessModes, status.Capacity, status.CurrentVolumeAttributesClassName = nil, nil, nil
	} else {
		status.AccessModes = volume.Spec.AccessModes
		// Capacity and attributes class are copied only when the phase changes. Afterwards the resizer and the
		// kubelet maintain them, and copying them again would report an expansion that has not finished.
		if old.Phase != phase {
			status.Capacity = usableCapacity(volume)
		}
		if old.Phase == v1.ClaimPending {
			status.CurrentVolumeAttributesClassName = volume.Spec.VolumeAttributesClassName
		}
	}
	saved, err := c.client.CoreV1().PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	c.claims.store(saved)
	klog.FromContext(ctx).V(2).Info("Claim entered phase", "PVC", klog.KObj(saved), "phase", phase)
	return nil
}

// usableCapacity gives the size of the file system if that is smaller than the volume. The kubelet then sees that the
// claim is smaller than its volume, and expands the file system.
func usableCapacity(volume *v1.PersistentVolume) v1.ResourceList {
	capacity := maps.Clone(volume.Spec.Capacity)
	if size, err := quantity.Parse(volume.Annotations[preResizeCapacity]); err == nil {
		capacity[v1.ResourceStorage] = size
	}
	return capacity
}

// saveVolume, like saveClaim, stores the reply in the private cache, so that the next sync sees this write even if
// the informer has not.
func (c *controller) saveVolume(ctx context.Context, volume *v1.PersistentVolume) (*v1.PersistentVolume, error) {
	saved, err := c.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	c.volumes.store(saved)
	return saved, nil
}

func (c *controller) saveClaim(ctx context.Context, claim *v1.PersistentVolumeClaim) (*v1.PersistentVolumeClaim, error) {
	saved, err := c.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	c.claims.store(saved)
	return saved, nil
}
