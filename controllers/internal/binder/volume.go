package binder

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller.go: syncVolume

// syncVolume keeps a volume's phase consistent with its claimRef. It never completes a binding. Only the claim worker
// does that, so two volumes cannot be bound to one claim at the same time.
func (c *controller) syncVolume(ctx context.Context, volume *v1.PersistentVolume) error {
	volume, err := c.markMigrated(ctx, volume)
	if err != nil {
		return err
	}
	// A claimRef without a UID only reserves the volume for a claim, which need not exist yet.
	if volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "" {
		_, err := c.updateVolumePhase(ctx, volume, v1.VolumeAvailable, "")
		return err
	}

	claim, err := c.claimOf(ctx, volume)
	switch {
	case err != nil:
		return err
	case claim == nil:
		return c.release(ctx, volume)
	case claim.Spec.VolumeName == "":
		c.requestBinding(volume, claim)
		return nil
	case claim.Spec.VolumeName == volume.Name:
		_, err := c.updateVolumePhase(ctx, volume, v1.VolumeBound, "")
		return err
	case metav1.HasAnnotation(volume.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned) &&
		volume.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete:
		// The claim was bound to another volume while this one was being provisioned for it. Nobody has used this
		// one, so it is released in order to be deleted.
		return c.release(ctx, volume)
	default:
		return c.unbindVolume(ctx, volume)
	}
}

// claimOf returns the claim that has the UID in the volume's claimRef, or nil if that claim is gone.
//
// Wrongly concluding that the claim is gone would destroy data. A cache cannot tell a deleted claim from one that it
// has not received yet, and the provisioner or the scheduler may be ahead of this controller's watch. So before a
// volume is released, the claim is looked up in the private cache, then in the informer, and finally in the API
// server.
func (c *controller) claimOf(ctx context.Context, volume *v1.PersistentVolume) (*v1.PersistentVolumeClaim, error) {
	reference := volume.Spec.ClaimRef
	claim := c.claims.byKey[referenceKey(reference)]
	if claim == nil {
		if inReleasedPhase(volume) {
			return nil, nil
		}
		if cached, err := c.claimLister.PersistentVolumeClaims(reference.Namespace).Get(reference.Name); err == nil {
			claim = cached
		}
	}
	if claim != nil && claim.UID == reference.UID {
		return claim, nil
	}

	claim, err := c.client.CoreV1().PersistentVolumeClaims(reference.Namespace).Get(ctx, reference.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case claim.UID != reference.UID:
		return nil, nil
	}
	return claim, nil
}

// requestBinding queues an unbound claim that a volume points at, so that the claim worker completes the binding.
// This is why a provisioned volume is bound at once, while a claim notices a new static volume only at the next
// resync.
func (c *controller) requestBinding(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) {
	if !storagehelpers.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec) {
		c.claimQueue.Add(claimKey(claim))
		return
	}
	c.recorder.Eventf(volume, v1.EventTypeWarning, "VolumeMismatch",
		"Cannot bind PersistentVolume to requested PersistentVolumeClaim %q due to incompatible volumeMode.", claim.Name)
	c.recorder.Eventf(claim, v1.EventTypeWarning, "VolumeMismatch",
		"Cannot bind PersistentVolume %q to requested PersistentVolumeClaim due to incompatible volumeMode.", volume.Name)
}

// release sets the phase Released and applies the reclaim policy. The claimRef stays, with the old UID, so that no
// new claim can be bound to the old data.
func (c *controller) release(ctx context.Context, volume *v1.PersistentVolume) error {
	if !inReleasedPhase(volume) {
		if _, err := c.updateVolumePhase(ctx, volume, v1.VolumeReleased, ""); err != nil {
			return err
		}
	}
	c.reclaimVolume(volume)
	return nil
}

// inReleasedPhase is true for the phase Failed too, which is that of a released volume that could not be reclaimed.
func inReleasedPhase(volume *v1.PersistentVolume) bool {
	return volume.Status.Phase == v1.VolumeReleased || volume.Status.Phase == v1.VolumeFailed
}
