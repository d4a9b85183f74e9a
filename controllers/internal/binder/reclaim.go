package binder

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/names"
)

// Upstream:
//   - pkg/controller/volume/persistentvolume/pv_controller.go: reclaimVolume, deleteVolumeOperation,
//     recycleVolumeOperation, isVolumeReleased, doDeleteVolume, findDeletablePlugin
//
// Differs on purpose: there are no files, so recycling runs no pod, and deleting a hostPath volume only deletes the
// object.
//
// Unintended difference: every failed API request puts the operation into back-off. Upstream backs off only when the
// deletion itself fails, and otherwise tries again at the next sync.

// reclaimVolume applies the reclaim policy of a released volume. It runs at every sync until the volume is gone.
func (c *controller) reclaimVolume(volume *v1.PersistentVolume) {
	// A migrated volume is reclaimed by its CSI driver's provisioner.
	if volume.Annotations[storagehelpers.AnnMigratedTo] != "" {
		return
	}
	var action func(context.Context, *v1.PersistentVolume) error
	policy := volume.Spec.PersistentVolumeReclaimPolicy
	switch policy {
	case v1.PersistentVolumeReclaimDelete:
		action = c.deleteVolumeOperation
	case v1.PersistentVolumeReclaimRecycle:
		action = c.recycleVolumeOperation
	default:
		// Retain: the volume stays Released until somebody clears its claimRef.
		return
	}
	name := fmt.Sprintf("%s-%s[%s]", strings.ToLower(string(policy)), volume.Name, volume.UID)
	c.operations.schedule(name, func(ctx context.Context) error {
		// An earlier operation, or an administrator, may have dealt with the volume since.
		current, err := c.client.CoreV1().PersistentVolumes().Get(ctx, volume.Name, metav1.GetOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		if !c.isVolumeReleased(current) {
			return nil
		}
		return action(ctx, current)
	})
}

// isVolumeReleased reports whether the volume's claim is gone or is bound to another volume. It does not look at the
// phase.
func (c *controller) isVolumeReleased(volume *v1.PersistentVolume) bool {
	reference := volume.Spec.ClaimRef
	if reference == nil || reference.UID == "" {
		return false
	}
	claim := c.claims.byKey[referenceKey(reference)]
	if claim == nil || claim.UID != reference.UID {
		return true
	}
	return claim.Spec.VolumeName != "" && claim.Spec.VolumeName != volume.Name
}

// deletableHostPath matches the only paths that the hostPath plugin deletes. The plugin is meant for tests, and must
// not delete real data.
var deletableHostPath = regexp.MustCompile("/tmp/.+")

// deleteVolumeOperation does nothing for a CSI volume, because its provisioner acts on the phase Released. If no
// provisioner is running, the volume stays Released and no Event says why.
func (c *controller) deleteVolumeOperation(ctx context.Context, volume *v1.PersistentVolume) error {
	var failure error
	switch provisioner := volume.Annotations[storagehelpers.AnnDynamicallyProvisioned]; {
	case provisioner != "":
		failure = requireExternal(provisioner)
		if failure == nil {
			return nil
		}
	case volume.Spec.CSI != nil:
		return nil
	case volume.Spec.NFS != nil:
		failure = fmt.Errorf("error getting deleter volume plugin for volume %q: no deletable volume plugin matched", volume.Name)
	case volume.Spec.HostPath == nil:
		failure = fmt.Errorf("error getting deleter volume plugin for volume %q: no volume plugin matched", volume.Name)
	case !deletableHostPath.MatchString(volume.Spec.HostPath.Path):
		failure = fmt.Errorf("host_path deleter only supports /tmp/.+ but received provided %s", volume.Spec.HostPath.Path)
	default:
		return ignoreNotFound(c.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{}))
	}
	return errors.Join(failure, c.markFailed(ctx, volume, "VolumeFailedDelete", failure.Error()))
}

// recycleVolumeOperation makes a released volume Available again, once no pod uses it. Upstream first runs a pod that
// removes the volume's files.
func (c *controller) recycleVolumeOperation(ctx context.Context, volume *v1.PersistentVolume) error {
	key := referenceKey(volume.Spec.ClaimRef)
	pods, err := c.activePods(key)
	if err != nil {
		return err
	}
	// If a new claim has the old claim's name, the pods are using the new claim and not this volume.
	if len(pods) > 0 && c.claims.byKey[key] == nil {
		var users []string
		for _, pod := range pods {
			users = append(users, pod.Namespace+"/"+pod.Name)
		}
		c.recorder.Eventf(volume, v1.EventTypeNormal, "VolumeFailedRecycle", "Volume is used by pods: %s",
			strings.Join(users, ","))
		c.resync.await(names.PV + "/" + volume.Name)
		return nil
	}
	if volume.Spec.HostPath == nil && volume.Spec.NFS == nil {
		return c.markFailed(ctx, volume, "VolumeFailedRecycle", "No recycler plugin found for the volume!")
	}
	c.recorder.Event(volume, v1.EventTypeNormal, "VolumeRecycled", "Volume recycled")
	return c.unbindVolume(ctx, volume)
}

func (c *controller) markFailed(ctx context.Context, volume *v1.PersistentVolume, reason, message string) error {
	if volume.Status.Phase == v1.VolumeFailed {
		return nil
	}
	if _, err := c.updateVolumePhase(ctx, volume, v1.VolumeFailed, message); err != nil {
		return err
	}
	c.recorder.Event(volume, v1.EventTypeWarning, reason, message)
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
