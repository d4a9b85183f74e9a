package binder

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
)

// migratedDriver gives the CSI driver that replaced an in-tree plugin such as
// kubernetes.io/aws-ebs.
func migratedDriver(plugin string) (driver string, migrated bool) {
	if !inTree(plugin) {
		return "", false
	}
	driver, err := csitranslation.New().GetCSINameFromInTreeName(plugin)
	return driver, err == nil
}

// markMigrated tells the CSI driver's provisioner that an in-tree volume is its to delete.
func (c *controller) markMigrated(ctx context.Context, volume *v1.PersistentVolume) (*v1.PersistentVolume, error) {
	driver, migrated := migratedDriver(volume.Annotations[storagehelpers.AnnDynamicallyProvisioned])
	if !migrated || volume.Annotations[storagehelpers.AnnMigratedTo] == driver {
		return volume, nil
	}
	volume = volume.DeepCopy()
	volume.Annotations[storagehelpers.AnnMigratedTo] = driver
	return c.updateVolume(ctx, volume)
}

// requireExternal refuses the names kept for in-tree plugins, none of which provisions here.
// That is how kubernetes.io/no-provisioner works: it is simply a plugin that does not exist.
func requireExternal(provisioner string) error {
	if inTree(provisioner) {
		return fmt.Errorf("no volume plugin matched name: %s", provisioner)
	}
	return nil
}

func inTree(provisioner string) bool {
	return strings.HasPrefix(provisioner, "kubernetes.io/")
}
