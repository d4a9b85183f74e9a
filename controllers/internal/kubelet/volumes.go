package kubelet

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/kubelet/volumemanager/reconciler/reconciler_common.go: unmountVolumes, mountOrAttachVolumes,
//     waitForVolumeAttach, unmountDetachDevices
//   - pkg/kubelet/volumemanager/cache/desired_state_of_world.go: AddPodToVolume
//   - pkg/kubelet/volumemanager/cache/actual_state_of_world.go: GetVolumeMountState, GetDeviceMountState
//   - pkg/volume/util/operationexecutor/operation_generator.go: GenerateVerifyControllerAttachedVolumeFunc
//   - pkg/volume/util/operationexecutor/operation_executor.go: MountVolume, UnmountVolume
//
// Differs on purpose: the desired and the actual state of a volume are one record, which is reconciled when it
// changes and not ten times a second.
//
// Unintended difference: a volume has only one operation at a time. Upstream runs NodeUnpublishVolume concurrently
// for pods that share a volume.
//
// Unintended difference: each pod's mount has its own back-off. Upstream has one for all mounts of a volume.
//
// Unintended difference: a reconstructed volume waits for volumesAttached again. Upstream skips that wait.

// mountState is what the kubelet believes about a staging path or a target path.
type mountState int

const (
	unmounted mountState = iota
	// uncertain follows a call that may yet take effect, or a failed unmount.
	uncertain
	// reconstructed is like uncertain, but even a final error does not clear it, because a container may be using the
	// mount.
	reconstructed
	mounted
)

// volume is one that a pod wants, or that may still be mounted.
type volume struct {
	volumeID
	// attached is set once the volume has been found attached, and is not checked again.
	attached bool
	device   mountState
	mounts   map[types.UID]*mount
	// retry is the back-off of unstaging.
	retry backoff
	size  sizes
}

// mount is one pod's use of a volume.
type mount struct {
	// spec is nil for a reconstructed mount, until its pod's volumes have been looked up.
	spec                     *volumeSpec
	state                    mountState
	mountRetry, unmountRetry backoff
}

type backoff struct {
	pause time.Duration
	until time.Time
}

// operation is something that a volume needs done.
type operation struct {
	retry *backoff
	run   func(context.Context) error
}

func (k *kubelet) volumeFor(id volumeID) *volume {
	if k.volumes[id.name] == nil {
		k.volumes[id.name] = &volume{volumeID: id, mounts: map[types.UID]*mount{}}
		k.nodeWorker.add(k.machine.name)
	}
	return k.volumes[id.name]
}

func (v *volume) mountFor(pod types.UID) *mount {
	if v.mounts[pod] == nil {
		v.mounts[pod] = &mount{}
	}
	return v.mounts[pod]
}

func (k *kubelet) addPodToVolume(spec *volumeSpec, pod types.UID) *volume {
	v := k.volumeFor(spec.volumeID)
	v.mountFor(pod).spec = spec
	v.size.update(spec)
	k.volumeWorkers.add(string(v.name))
	return v
}

func (k *kubelet) hasMounts(pod types.UID) bool {
	for _, v := range k.volumes {
		if v.mounts[pod] != nil {
			return true
		}
	}
	return false
}

func (k *kubelet) enqueuePods(v *volume) {
	for uid := range v.mounts {
		k.podWorkers.add(string(uid))
	}
}

// attachable is true of a CSI PV unless a CSIDriver says otherwise.
func (k *kubelet) attachable(v *volume) bool {
	driver := k.csiDriver(v.driver)
	return v.driver != "" && !v.inline && (driver == nil || ptr.Deref(driver.Spec.AttachRequired, true))
}

// verifyAttached reads volumesAttached only from a Node that has the volume in volumesInUse.
// In the other order the controller could start to detach in between.
func (k *kubelet) verifyAttached(v *volume) bool {
	listed := func(attached v1.AttachedVolume) bool { return attached.Name == v.name }
	return !k.attachable(v) ||
		slices.Contains(k.node.inUse, v.name) && slices.ContainsFunc(k.node.object.Status.VolumesAttached, listed)
}

// syncVolume runs the volume's first operation that is not backing off.
func (k *kubelet) syncVolume(ctx context.Context, name string) (again time.Duration, _ error) {
	v := k.volumes[v1.UniqueVolumeName(name)]
	if v == nil {
		return 0, nil
	}
	if !v.attached && k.verifyAttached(v) {
		v.attached = true
		k.enqueuePods(v)
	}
	for _, next := range k.operations(v) {
		if left := time.Until(next.retry.until); left > 0 {
			if again == 0 || left < again {
				again = left
			}
			continue
		}
		err := next.run(ctx)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if err == nil {
			*next.retry = backoff{}
		} else {
			pause := min(max(2*next.retry.pause, initialBackoff), maximumBackoff)
			*next.retry = backoff{pause: pause, until: time.Now().Add(pause)}
			klog.FromContext(ctx).Error(err, "Operation failed", "volume", name, "durationBeforeRetry", pause)
		}
		k.volumeWorkers.add(name)
		return 0, nil
	}
	if len(v.mounts) == 0 && v.device == unmounted {
		delete(k.volumes, v.name)
		k.nodeWorker.add(k.machine.name)
	}
	return again, nil
}

// operations drops the mounts that are no longer needed, and lists what is left to do. Unmounts come first, because a
// new pod may have to wait for an old one to release the volume.
func (k *kubelet) operations(v *volume) []operation {
	var unmounts, mounts, expansions []operation
	for _, uid := range sortedKeys(v.mounts) {
		m, p := v.mounts[uid], k.pods[uid]
		switch wanted := p != nil && p.finalPhase == ""; {
		case !wanted && m.state == unmounted:
			delete(v.mounts, uid)
			k.statusWorkers.add(string(uid))
		case !wanted:
			unpublish := func(ctx context.Context) error { return k.unpublish(ctx, v, uid) }
			unmounts = append(unmounts, operation{&m.unmountRetry, unpublish})
		case m.state != mounted && m.spec != nil && v.attached:
			mountVolume := func(ctx context.Context) error { return k.mountVolume(ctx, v, p.object) }
			mounts = append(mounts, operation{&m.mountRetry, mountVolume})
		case m.state == mounted && expansions == nil && v.size.needsExpansion() && !v.size.tried:
			expansions = []operation{{&v.size.retry, func(ctx context.Context) error { return k.expandInUse(ctx, v, p.object) }}}
		}
	}
	if len(v.mounts) == 0 && v.device != unmounted {
		return []operation{{&v.retry, func(ctx context.Context) error { return k.unstage(ctx, v) }}}
	}
	return slices.Concat(unmounts, mounts, expansions)
}
