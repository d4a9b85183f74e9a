package binder

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// syncVolume keeps a volume's phase true to its claimRef. It never makes a binding: that
// is left to the claim worker, so that two volumes cannot be given to one claim at once.
func (c *controller) syncVolume(ctx context.Context, volume *v1.PersistentVolume) error {
	volume, err := c.markMigrated(ctx, volume)
	if err != nil {
		return err
	}
	// A claimRef without a UID is only a reservation, for a claim that need not exist yet.
	if volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "" {
		_, err := c.setVolumePhase(ctx, volume, v1.VolumeAvailable, "")
		return err
	}

	claim, err := c.claimOf(ctx, volume)
	switch {
	case err != nil:
		return err
	case claim == nil:
		return c.release(ctx, volume)
	case claim.Spec.VolumeName == "":
		c.wakeClaim(volume, claim)
		return nil
	case claim.Spec.VolumeName == volume.Name:
		_, err := c.setVolumePhase(ctx, volume, v1.VolumeBound, "")
		return err
	case metav1.HasAnnotation(volume.ObjectMeta, storagehelpers.AnnDynamicallyProvisioned) &&
		volume.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete:
		// The claim took another volume while this one was being made for it.
		return c.release(ctx, volume)
	default:
		return c.unbind(ctx, volume)
	}
}

// claimOf returns the claim with the UID in the volume's claimRef, or nil if it is gone.
//
// "Gone" destroys data, and a cache cannot tell a deleted claim from one that it has not
// heard of yet: the provisioner and the scheduler may be ahead of our watch. So before a
// volume is released, the API server has the last word.
func (c *controller) claimOf(ctx context.Context, volume *v1.PersistentVolume) (*v1.PersistentVolumeClaim, error) {
	reference := volume.Spec.ClaimRef
	claim := c.claims.byKey[referenceKey(reference)]
	if claim == nil {
		if released(volume) {
			return nil, nil
		}
		if informed, err := c.claimLister.PersistentVolumeClaims(reference.Namespace).Get(reference.Name); err == nil {
			claim = informed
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

// wakeClaim hands a half-made binding to the claim worker. It is why a provisioned volume
// is bound at once, while a static one that comes late waits for the resync.
func (c *controller) wakeClaim(volume *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) {
	if !storagehelpers.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec) {
		c.claimQueue.Add(claimKey(claim))
		return
	}
	c.recorder.Eventf(volume, v1.EventTypeWarning, "VolumeMismatch",
		"Cannot bind PersistentVolume to requested PersistentVolumeClaim %q due to incompatible volumeMode.", claim.Name)
	c.recorder.Eventf(claim, v1.EventTypeWarning, "VolumeMismatch",
		"Cannot bind PersistentVolume %q to requested PersistentVolumeClaim due to incompatible volumeMode.", volume.Name)
}

// release leaves the claimRef in place, which keeps the old data from any new claim.
func (c *controller) release(ctx context.Context, volume *v1.PersistentVolume) error {
	if !released(volume) {
		if _, err := c.setVolumePhase(ctx, volume, v1.VolumeReleased, ""); err != nil {
			return err
		}
	}
	c.reclaim(volume)
	return nil
}

// released includes Failed: a released volume that could not be reclaimed.
func released(volume *v1.PersistentVolume) bool {
	return volume.Status.Phase == v1.VolumeReleased || volume.Status.Phase == v1.VolumeFailed
}
