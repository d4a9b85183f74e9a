package kubelet

import (
	"context"
	"slices"
	"strings"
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
//   - pkg/kubelet/volumemanager/populator/desired_state_of_world_populator.go: findAndRemoveDeletedPods
//   - pkg/volume/util/nestedpendingoperations/nestedpendingoperations.go: Run, isOperationExists
//   - pkg/volume/util/operationexecutor/operation_executor.go: MountVolume, UnmountVolume
//
// Differs on purpose: the desired and the actual state of a volume are one record, which is reconciled when it
// changes and not ten times a second.
//
// Differs on purpose: a failing mount and a failing unpublish of one volume each keep their own back-off. Upstream, each
// resets the other's, and both are retried several times a second.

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
	// reconstructed is set if the volume was found on the disk at start-up.
	reconstructed bool
	// hasStats is set if the driver advertised GET_VOLUME_STATS at the last publish.
	hasStats bool
	device   mountState
	mounts   map[types.UID]*mount
	// All pods' mounts share one back-off.
	mountRetry, unstageRetry backoff
	size                     sizes
}

// mount is one pod's use of a volume.
type mount struct {
	// spec is set while the mount is wanted. It is nil for a reconstructed mount, until its pod's volumes have been
	// looked up.
	spec  *volumeSpec
	state mountState
	// remount asks for a mounted volume to be published again.
	remount bool
	// triedAt is the time of the last attempt to mount.
	triedAt time.Time
	// unpublishing is set from when an unpublish is queued until it has ended.
	unpublishing   bool
	unpublishRetry backoff
}

type backoff struct {
	pause time.Duration
	until time.Time
}

// record takes the outcome of an operation on a volume.
func (b *backoff) record(ctx context.Context, v *volume, err error) {
	if err == nil {
		*b = backoff{}
		return
	}
	pause := min(max(2*b.pause, initialBackoff), maximumBackoff)
	*b = backoff{pause: pause, until: time.Now().Add(pause)}
	klog.FromContext(ctx).Error(err, "Operation failed", "volume", string(v.name), "durationBeforeRetry", pause)
}

// operation is something that a volume needs done, and that runs only while nothing else is done to that volume.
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

// hasMounts does not count a first mount that is under way, so a pod can be removed during its NodeStageVolume.
func (k *kubelet) hasMounts(pod types.UID) bool {
	for _, v := range k.volumes {
		if m := v.mounts[pod]; m != nil && m.state != unmounted {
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

// syncVolume starts the unpublishes that are due, which run side by side. If there are none, it runs the volume's first
// operation that is not backing off. Unpublishes come first, because a new pod may have to wait for an old one to
// release the volume.
func (k *kubelet) syncVolume(ctx context.Context, name string) (again time.Duration, _ error) {
	v := k.volumes[v1.UniqueVolumeName(name)]
	if v == nil {
		return 0, nil
	}
	if !v.attached && k.verifyAttached(v) {
		v.attached = true
		k.enqueuePods(v)
	}
	backsOff := func(retry *backoff) bool {
		left := time.Until(retry.until)
		if left > 0 && (again == 0 || left < again) {
			again = left
		}
		return left > 0
	}
	unpublishing := false
	for _, uid := range k.releaseMounts(v) {
		m := v.mounts[uid]
		if !m.unpublishing && !backsOff(&m.unpublishRetry) {
			m.unpublishing = true
			k.unpublishWorkers.add(string(uid) + "/" + name)
		}
		unpublishing = unpublishing || m.unpublishing
	}
	if unpublishing {
		return again, nil
	}
	for _, next := range k.operations(v) {
		if backsOff(next.retry) {
			continue
		}
		err := next.run(ctx)
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		next.retry.record(ctx, v, err)
		k.volumeWorkers.add(name)
		return 0, nil
	}
	if len(v.mounts) == 0 && v.device == unmounted {
		delete(k.volumes, v.name)
		k.nodeWorker.add(k.machine.name)
	}
	return again, nil
}

// syncUnpublish takes a pod's UID and a volume's name, with a slash between them.
func (k *kubelet) syncUnpublish(ctx context.Context, key string) (time.Duration, error) {
	uid, name, _ := strings.Cut(key, "/")
	v := k.volumes[v1.UniqueVolumeName(name)]
	m := v.mounts[types.UID(uid)]
	err := k.unpublish(ctx, v, types.UID(uid))
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	m.unpublishing = false
	m.unpublishRetry.record(ctx, v, err)
	if err == nil {
		// Upstream, the unpublish takes over the record of the volume's failures, and its success deletes that. So a pod
		// that has waited for a ReadWriteOncePod volume gets it at once.
		v.mountRetry, v.size.retry = backoff{}, backoff{}
	}
	k.volumeWorkers.add(name)
	return 0, nil
}

// releaseMounts drops the mounts that are no longer wanted, and lists those that must be unpublished first. A pod that
// ends before its volume is mounted goes on wanting it, until the mount has happened or the pod is removed.
func (k *kubelet) releaseMounts(v *volume) (unwanted []types.UID) {
	for _, uid := range sortedKeys(v.mounts) {
		m, p := v.mounts[uid], k.pods[uid]
		if p != nil && (p.finalPhase == "" || m.spec != nil && m.state == unmounted) {
			continue
		}
		m.spec = nil
		if m.state == unmounted {
			delete(v.mounts, uid)
			k.statusWorkers.add(string(uid))
		} else {
			unwanted = append(unwanted, uid)
		}
	}
	return unwanted
}

// operations lists what is left to do, besides unpublishing. Upstream takes a volume's pods in a random order, so here
// they take turns, and one that cannot mount does not keep the others waiting for ever.
func (k *kubelet) operations(v *volume) []operation {
	if len(v.mounts) == 0 && v.device != unmounted {
		return []operation{{&v.unstageRetry, func(ctx context.Context) error { return k.unstage(ctx, v) }}}
	}
	uids := sortedKeys(v.mounts)
	slices.SortStableFunc(uids, func(a, b types.UID) int { return v.mounts[a].triedAt.Compare(v.mounts[b].triedAt) })
	var mounts, expansions []operation
	onlyReaders := true
	for _, uid := range uids {
		switch m, p := v.mounts[uid], k.pods[uid]; {
		case m.spec == nil || !v.attached:
		case m.state != mounted || m.remount:
			mounts = append(mounts, operation{&v.mountRetry, func(ctx context.Context) error { return k.mountVolume(ctx, v, p) }})
		// A pod that has the volume read-only cannot expand it, and must not keep another pod from doing so.
		case v.size.needsExpansion() && !v.size.tried && (expansions == nil || !m.spec.readOnly && onlyReaders):
			onlyReaders = m.spec.readOnly
			expansions = []operation{{&v.size.retry, func(ctx context.Context) error { return k.expandInUse(ctx, v, p.object) }}}
		}
	}
	return slices.Concat(mounts, expansions)
}
