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

// preResizeCapacity is on a volume that has grown while its file system has not.
const preResizeCapacity = "volume.alpha.kubernetes.io/pre-resize-capacity"

// bind makes up to four writes: the volume, its status, the claim, its status. Each is
// skipped if it would change nothing, so a later call picks up where a failed one stopped.
// The volume goes first because that write is the lock: of two claims, one gets a Conflict.
func (c *controller) bind(ctx context.Context, volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) error {
	volume, err := c.pointVolumeAtClaim(ctx, volume, claim)
	if err != nil {
		return err
	}
	if volume, err = c.setVolumePhase(ctx, volume, v1.VolumeBound, ""); err != nil {
		return err
	}
	if claim, err = c.pointClaimAtVolume(ctx, claim, volume); err != nil {
		return err
	}
	return c.setClaimStatus(ctx, claim, v1.ClaimBound, volume)
}

func (c *controller) pointVolumeAtClaim(ctx context.Context, volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) (*v1.PersistentVolume, error) {
	if storagehelpers.IsVolumeBoundToClaim(volume, claim) && volume.Spec.ClaimRef.UID != "" {
		return volume, nil
	}
	volume, _, err := storagehelpers.GetBindVolumeToClaim(volume, claim)
	if err != nil {
		return nil, err
	}
	return c.updateVolume(ctx, volume)
}

func (c *controller) pointClaimAtVolume(ctx context.Context, claim *v1.PersistentVolumeClaim, volume *v1.PersistentVolume) (*v1.PersistentVolumeClaim, error) {
	if claim.Spec.VolumeName == volume.Name && metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted) {
		return claim, nil
	}
	claim = claim.DeepCopy()
	if claim.Spec.VolumeName != volume.Name {
		claim.Spec.VolumeName = volume.Name
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnBoundByController, "yes")
	}
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnBindCompleted, "yes")
	return c.updateClaim(ctx, claim)
}

// unbind takes back only what a controller wrote. The bound-by-controller annotation tells
// that from a user's reservation, which stays.
func (c *controller) unbind(ctx context.Context, volume *v1.PersistentVolume) error {
	volume = volume.DeepCopy()
	if metav1.HasAnnotation(volume.ObjectMeta, storagehelpers.AnnBoundByController) {
		volume.Spec.ClaimRef = nil
		delete(volume.Annotations, storagehelpers.AnnBoundByController)
	} else {
		volume.Spec.ClaimRef.UID = ""
	}
	volume, err := c.updateVolume(ctx, volume)
	if err != nil {
		return err
	}
	_, err = c.setVolumePhase(ctx, volume, v1.VolumeAvailable, "")
	return err
}

func (c *controller) setVolumePhase(ctx context.Context, volume *v1.PersistentVolume, phase v1.PersistentVolumePhase, message string) (*v1.PersistentVolume, error) {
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

// setClaimStatus sets the phase, and what the status says about the volume, which may be nil.
func (c *controller) setClaimStatus(ctx context.Context, claim *v1.PersistentVolumeClaim, phase v1.PersistentVolumeClaimPhase, volume *v1.PersistentVolume) error {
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
		// Once the claim is Bound, these two belong to the resizer and the kubelet.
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

// usableCapacity is the file system's size if that lags, so that the kubelet will grow it.
func usableCapacity(volume *v1.PersistentVolume) v1.ResourceList {
	capacity := maps.Clone(volume.Spec.Capacity)
	if size, err := quantity.Parse(volume.Annotations[preResizeCapacity]); err == nil {
		capacity[v1.ResourceStorage] = size
	}
	return capacity
}

func (c *controller) updateVolume(ctx context.Context, volume *v1.PersistentVolume) (*v1.PersistentVolume, error) {
	saved, err := c.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	c.volumes.store(saved)
	return saved, nil
}

func (c *controller) updateClaim(ctx context.Context, claim *v1.PersistentVolumeClaim) (*v1.PersistentVolumeClaim, error) {
	saved, err := c.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return nil, err
	}
	c.claims.store(saved)
	return saved, nil
}
