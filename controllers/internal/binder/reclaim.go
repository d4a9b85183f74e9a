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
)

// reclaim applies the reclaim policy of a released volume, at every sync until it is gone.
func (c *controller) reclaim(volume *v1.PersistentVolume) {
	if volume.Annotations[storagehelpers.AnnMigratedTo] != "" {
		return
	}
	var action func(context.Context, *v1.PersistentVolume) error
	policy := volume.Spec.PersistentVolumeReclaimPolicy
	switch policy {
	case v1.PersistentVolumeReclaimDelete:
		action = c.deleteVolume
	case v1.PersistentVolumeReclaimRecycle:
		action = c.recycleVolume
	default:
		// Retain: the volume stays Released until somebody clears its claimRef.
		return
	}
	name := fmt.Sprintf("%s-%s[%s]", strings.ToLower(string(policy)), volume.Name, volume.UID)
	c.operations.start(name, func(ctx context.Context) error {
		// An earlier operation, or an administrator, may have dealt with the volume since.
		current, err := c.client.CoreV1().PersistentVolumes().Get(ctx, volume.Name, metav1.GetOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		if !c.abandoned(current) {
			return nil
		}
		return action(ctx, current)
	})
}

// abandoned reports whether the volume's claim is gone or has taken another volume.
func (c *controller) abandoned(volume *v1.PersistentVolume) bool {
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

// deletableHostPath keeps the hostPath plugin, which is meant for tests, from real data.
var deletableHostPath = regexp.MustCompile("/tmp/.+")

// deleteVolume does nothing for a CSI volume: its provisioner acts on the phase Released.
// If there is none, the volume stays Released without a word.
func (c *controller) deleteVolume(ctx context.Context, volume *v1.PersistentVolume) error {
	var refusal error
	switch provisioner := volume.Annotations[storagehelpers.AnnDynamicallyProvisioned]; {
	case provisioner != "":
		refusal = requireExternal(provisioner)
		if refusal == nil {
			return nil
		}
	case volume.Spec.CSI != nil:
		return nil
	case volume.Spec.NFS != nil:
		refusal = fmt.Errorf("error getting deleter volume plugin for volume %q: no deletable volume plugin matched", volume.Name)
	case volume.Spec.HostPath == nil:
		refusal = fmt.Errorf("error getting deleter volume plugin for volume %q: no volume plugin matched", volume.Name)
	case !deletableHostPath.MatchString(volume.Spec.HostPath.Path):
		refusal = fmt.Errorf("host_path deleter only supports /tmp/.+ but received provided %s", volume.Spec.HostPath.Path)
	default:
		return ignoreNotFound(c.client.CoreV1().PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{}))
	}
	return errors.Join(refusal, c.markFailed(ctx, volume, "VolumeFailedDelete", refusal.Error()))
}

// recycleVolume empties a volume and offers it again. The real controller runs a pod to
// remove the files; here there are no files, and no pod.
func (c *controller) recycleVolume(ctx context.Context, volume *v1.PersistentVolume) error {
	key := referenceKey(volume.Spec.ClaimRef)
	pods, err := c.activePods(key)
	if err != nil {
		return err
	}
	// If a new claim has the old one's name, the pods are using that, not this volume.
	if len(pods) > 0 && c.claims.byKey[key] == nil {
		var names []string
		for _, pod := range pods {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		c.recorder.Eventf(volume, v1.EventTypeNormal, "VolumeFailedRecycle", "Volume is used by pods: %s", strings.Join(names, ","))
		c.resync.await("pv/" + volume.Name)
		return nil
	}
	if volume.Spec.HostPath == nil && volume.Spec.NFS == nil {
		return c.markFailed(ctx, volume, "VolumeFailedRecycle", "No recycler plugin found for the volume!")
	}
	c.recorder.Event(volume, v1.EventTypeNormal, "VolumeRecycled", "Volume recycled")
	return c.unbind(ctx, volume)
}

func (c *controller) markFailed(ctx context.Context, volume *v1.PersistentVolume, reason, message string) error {
	if volume.Status.Phase == v1.VolumeFailed {
		return nil
	}
	if _, err := c.setVolumePhase(ctx, volume, v1.VolumeFailed, message); err != nil {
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
