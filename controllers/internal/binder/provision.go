package binder

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller.go: assignDefaultStorageClass, provisionClaim,
//     provisionClaimOperationExternal, findProvisionablePlugin
//   - pkg/controller/volume/persistentvolume/pv_controller_base.go: setClaimProvisioner
//   - pkg/volume/util/storageclass.go: GetDefaultClass
//
// Differs on purpose: only external provisioners are supported, so provisionClaimOperation has no counterpart.

// assignDefaultStorageClass gives the default class to a claim that was created before there was one. If several
// classes are marked as the default, the newest wins. A claim whose class is "" has asked for no class, and keeps
// that.
func (c *controller) assignDefaultStorageClass(ctx context.Context, claim *v1.PersistentVolumeClaim) (bool, error) {
	if storagehelpers.PersistentVolumeClaimHasClass(claim) {
		return false, nil
	}
	classes, err := c.classLister.List(labels.Everything())
	if err != nil {
		return false, err
	}
	defaults := slices.DeleteFunc(classes, func(class *storagev1.StorageClass) bool {
		return class.Annotations["storageclass.kubernetes.io/is-default-class"] != "true" &&
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] != "true"
	})
	if len(defaults) == 0 {
		return false, nil
	}
	newest := slices.MinFunc(defaults, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})

	// Unlike other replies, this one is not stored in the private cache. The watch event starts the next sync.
	claim = claim.DeepCopy()
	claim.Spec.StorageClassName = &newest.Name
	_, err = c.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	if err != nil {
		return false, fmt.Errorf("can't update PersistentVolumeClaim[%q]: %w", claimKey(claim), err)
	}
	return true, nil
}

// provisionClaim asks the provisioner of the claim's class for a volume. It runs again at every sync until the volume
// exists, which is why a pending claim repeats the ExternalProvisioning Event.
func (c *controller) provisionClaim(claim *v1.PersistentVolumeClaim) {
	provisioner, err := c.provisionerOf(claim)
	if err != nil {
		c.recorder.Event(claim, v1.EventTypeWarning, "ProvisioningFailed", err.Error())
		return
	}
	c.operations.schedule(fmt.Sprintf("provision-%s[%s]", claimKey(claim), claim.UID), func(ctx context.Context) error {
		// The annotation is the whole request. Provisioners ignore a claim without it.
		if claim.Annotations[storagehelpers.AnnStorageProvisioner] != provisioner {
			annotated := claim.DeepCopy()
			metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, storagehelpers.AnnBetaStorageProvisioner, provisioner)
			metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, storagehelpers.AnnStorageProvisioner, provisioner)
			if _, err := c.saveClaim(ctx, annotated); err != nil {
				c.recorder.Eventf(claim, v1.EventTypeWarning, "ProvisioningFailed", "Error saving claim: %v", err)
				return err
			}
		}
		c.recorder.Eventf(claim, v1.EventTypeNormal, "ExternalProvisioning",
			"Waiting for a volume to be created either by the external provisioner '%s' or manually by the system administrator. "+
				"If volume creation is delayed, please verify that the provisioner is running and correctly registered.", provisioner)
		return nil
	})
}

// provisionerOf gives the name of the external provisioner for the claim's class.
func (c *controller) provisionerOf(claim *v1.PersistentVolumeClaim) (string, error) {
	class, err := c.classLister.Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	if err != nil {
		return "", err
	}
	if driver, migrated := migratedDriver(class.Provisioner); migrated {
		return driver, nil
	}
	return class.Provisioner, requireExternal(class.Provisioner)
}
