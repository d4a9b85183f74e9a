package binder

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller_base.go: updateVolumeMigrationAnnotationsAndFinalizers,
//     updateMigrationAnnotations
//   - pkg/controller/volume/persistentvolume/pv_controller.go: findProvisionablePlugin, findDeletablePlugin
//
// Differs on purpose: there are no in-tree plugins, so the finalizer that protects their volumes is neither added nor
// removed, and a migration is never rolled back.

// migratedDriver gives the CSI driver that replaced an in-tree plugin such as
// kubernetes.io/aws-ebs.
func migratedDriver(plugin string) (driver string, migrated bool) {
	if !inTree(plugin) {
		return "", false
	}
	driver, err := csitranslation.New().GetCSINameFromInTreeName(plugin)
	return driver, err == nil
}

// markMigrated sets the annotation that tells a CSI driver's provisioner to take over the deletion of an in-tree
// volume.
func (c *controller) markMigrated(ctx context.Context, volume *v1.PersistentVolume) (*v1.PersistentVolume, error) {
	driver, migrated := migratedDriver(volume.Annotations[storagehelpers.AnnDynamicallyProvisioned])
	if !migrated || volume.Annotations[storagehelpers.AnnMigratedTo] == driver {
		return volume, nil
	}
	volume = volume.DeepCopy()
	volume.Annotations[storagehelpers.AnnMigratedTo] = driver
	return c.saveVolume(ctx, volume)
}

// requireExternal returns an error for a name that is reserved for in-tree plugins, since none of them provisions
// here. That is also how kubernetes.io/no-provisioner works upstream: it is the name of a plugin that does not exist.
func requireExternal(provisioner string) error {
	if inTree(provisioner) {
		return fmt.Errorf("no volume plugin matched name: %s", provisioner)
	}
	return nil
}

func inTree(provisioner string) bool {
	return strings.HasPrefix(provisioner, "kubernetes.io/")
}
