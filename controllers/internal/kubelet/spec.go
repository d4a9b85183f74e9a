package kubelet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/kubelet/volumemanager/populator/desired_state_of_world_populator.go: createVolumeSpec, getPVCExtractPV,
//     getPVSpec
//   - pkg/volume/csi/csi_plugin.go: GetVolumeName, NewMounter
//
// Differs on purpose: a volume that is neither a claim nor CSI needs no work. So a ConfigMap or Secret volume counts
// as mounted even if its object is missing.

const (
	csiPlugin           = "kubernetes.io/csi"
	protectionFinalizer = "kubernetes.io/pvc-protection"
)

// volumeID identifies a volume. It is the same for all pods that share the volume.
type volumeID struct {
	name v1.UniqueVolumeName
	// driver is empty for a PV that is not CSI.
	driver, handle string
	inline, block  bool
}

// volumeSpec says how one pod mounts a volume.
type volumeSpec struct {
	volumeID
	// specName is the name in paths and Events: the PV's, or an inline volume's in its pod.
	specName string
	// outerName is the name in the pod's list of volumes.
	outerName string
	// pv is nil for an inline volume.
	pv                         *v1.PersistentVolume
	accessMode                 v1.PersistentVolumeAccessMode
	readOnly                   bool
	fsType                     string
	mountOptions               []string
	attributes                 map[string]string
	stageSecret, publishSecret *v1.SecretReference
	// claimCapacity is from the claim's status, read just before pv.
	claimCapacity resource.Quantity
	// lookupFailed is set once the volume can no longer be looked up, which ends the attempts to expand it.
	lookupFailed bool
}

// usedVolumes leaves out the volumes that no container asks for. They are attached, but never mounted.
func usedVolumes(pod *v1.Pod) []v1.Volume {
	return slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(volume v1.Volume) bool {
		asMount, asDevice := usage(pod, volume.Name)
		return !asMount && !asDevice
	})
}

func usage(pod *v1.Pod, volume string) (asMount, asDevice bool) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		asMount = asMount || slices.ContainsFunc(container.VolumeMounts, func(m v1.VolumeMount) bool { return m.Name == volume })
		asDevice = asDevice || slices.ContainsFunc(container.VolumeDevices, func(d v1.VolumeDevice) bool {
			return d.Name == volume
		})
	}
	return asMount, asDevice
}

// createVolumeSpec resolves a pod's volume, reading its claim and PV from the API server. It gives nil for a volume
// that is neither a claim nor CSI.
func (k *kubelet) createVolumeSpec(ctx context.Context, pod *v1.Pod, source v1.Volume) (*volumeSpec, error) {
	claim := source.PersistentVolumeClaim
	switch {
	case source.CSI != nil:
		return inlineSpec(pod, source.Name, source.CSI), nil
	case source.Ephemeral != nil:
		claim = &v1.PersistentVolumeClaimVolumeSource{ClaimName: ephemeral.VolumeClaimName(pod, &source)}
	case claim == nil:
		return nil, nil
	}
	pvc, err := k.getBoundClaim(ctx, pod.Namespace, claim.ClaimName)
	if err != nil {
		return nil, fmt.Errorf("error processing PVC %s/%s: %w", pod.Namespace, claim.ClaimName, err)
	}
	if source.Ephemeral != nil {
		if err := ephemeral.VolumeIsForPod(pod, pvc); err != nil {
			return nil, err
		}
	}
	pv, err := k.getBoundVolume(ctx, pvc)
	if err != nil {
		return nil, fmt.Errorf("error processing PVC %s/%s: %w", pod.Namespace, claim.ClaimName, err)
	}
	spec := persistentSpec(pv, claim.ReadOnly)
	spec.outerName, spec.claimCapacity = source.Name, *pvc.Status.Capacity.Storage()
	switch asMount, asDevice := usage(pod, source.Name); {
	case asMount && spec.block:
		return nil, fmt.Errorf("volume %s has volumeMode Block, but is specified in volumeMounts", source.Name)
	case asDevice && !spec.block:
		return nil, fmt.Errorf("volume %s has volumeMode Filesystem, but is specified in volumeDevices", source.Name)
	}
	return spec, nil
}

func (k *kubelet) getBoundClaim(ctx context.Context, namespace, name string) (*v1.PersistentVolumeClaim, error) {
	switch claim, err := k.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{}); {
	case err != nil:
		return nil, fmt.Errorf("failed to fetch PVC from API server: %w", err)
	case claim.DeletionTimestamp != nil && !slices.Contains(claim.Finalizers, protectionFinalizer):
		return nil, errors.New("PVC is being deleted")
	case claim.Status.Phase != v1.ClaimBound:
		return nil, errors.New("PVC is not bound")
	case claim.Spec.VolumeName == "":
		return nil, errors.New("PVC has empty pvc.Spec.VolumeName")
	default:
		return claim, nil
	}
}

func (k *kubelet) getBoundVolume(ctx context.Context, claim *v1.PersistentVolumeClaim) (*v1.PersistentVolume, error) {
	name := claim.Spec.VolumeName
	switch pv, err := k.client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{}); {
	case err != nil:
		return nil, fmt.Errorf("failed to fetch PV %s from API server: %w", name, err)
	case pv.Spec.ClaimRef == nil:
		return nil, fmt.Errorf("found PV object %s but it has a nil pv.Spec.ClaimRef indicating it is not yet bound to the claim", name)
	case pv.Spec.ClaimRef.UID != claim.UID:
		return nil, fmt.Errorf("found PV object %s but its pv.Spec.ClaimRef.UID %s does not point to claim.UID %s",
			name, pv.Spec.ClaimRef.UID, claim.UID)
	default:
		return pv, nil
	}
}

// persistentSpec takes readOnly from the pod. The PV's own readOnly is for the attacher.
func persistentSpec(pv *v1.PersistentVolume, readOnly bool) *volumeSpec {
	spec := &volumeSpec{
		specName: pv.Name, pv: pv, readOnly: readOnly, accessMode: v1.ReadWriteOnce, mountOptions: pv.Spec.MountOptions,
	}
	spec.name = v1.UniqueVolumeName("pv/" + pv.Name)
	spec.block = ptr.Deref(pv.Spec.VolumeMode, v1.PersistentVolumeFilesystem) == v1.PersistentVolumeBlock
	if len(pv.Spec.AccessModes) > 0 {
		spec.accessMode = pv.Spec.AccessModes[0]
	}
	if source := pv.Spec.CSI; source != nil {
		spec.name = v1.UniqueVolumeName(csiPlugin + "/" + source.Driver + "^" + source.VolumeHandle)
		spec.driver, spec.handle, spec.fsType, spec.attributes = source.Driver, source.VolumeHandle, source.FSType, source.VolumeAttributes
		spec.stageSecret, spec.publishSecret = source.NodeStageSecretRef, source.NodePublishSecretRef
	}
	return spec
}

func inlineSpec(pod *v1.Pod, name string, source *v1.CSIVolumeSource) *volumeSpec {
	spec := &volumeSpec{
		volumeID: volumeID{
			name:   v1.UniqueVolumeName(fmt.Sprintf("%s/%s-%s", csiPlugin, pod.UID, name)),
			driver: source.Driver, handle: "csi-" + digest(string(pod.UID), name), inline: true,
		},
		specName: name, outerName: name, accessMode: v1.ReadWriteOnce, readOnly: ptr.Deref(source.ReadOnly, false),
		fsType: ptr.Deref(source.FSType, ""), attributes: source.VolumeAttributes,
	}
	if secret := source.NodePublishSecretRef; secret != nil {
		spec.publishSecret = &v1.SecretReference{Namespace: pod.Namespace, Name: secret.Name}
	}
	return spec
}
