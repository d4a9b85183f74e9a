package kubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/reference"
	"k8s.io/utils/ptr"
)

// mountTimeout is how long a pod worker waits for volumes before it asks why they are late.
const mountTimeout = 2*time.Minute + 3*time.Second

type pod struct {
	// object is the latest version seen.
	object   *v1.Pod
	admitted bool
	// volumes holds, by their names in the pod, the volumes that have been looked up. It holds
	// nil for those that need no work, such as an emptyDir.
	volumes map[string]*volume
	// deadline is the end of the present wait for volumes.
	deadline time.Time
	// seen is where the periodic syncs are counted from. nextSync is set while one has something to find.
	seen, nextSync time.Time
	// ended is the terminal phase, once there is one. An ended pod wants no volumes.
	ended           v1.PodPhase
	reason, message string
	// removed is set once the final delete has been answered.
	removed bool
}

func terminal(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

// observePod goes by UID: one change may hold the end of a pod and the start of its namesake.
func (k *kubelet) observePod(key string) {
	name, err := cache.ParseObjectName(key)
	utilruntime.Must(err)
	object, err := k.podLister.Pods(name.Namespace).Get(name.Name)
	if uid, known := k.podUIDs[key]; known && (err != nil || object.UID != uid) {
		k.end(k.pods[uid], v1.PodFailed)
		delete(k.podUIDs, key)
		delete(k.pods, uid)
		delete(k.machine.containers, uid)
	}
	if err != nil {
		return
	}
	p := k.pods[object.UID]
	if p == nil {
		p = &pod{object: object, seen: time.Now(), admitted: object.Status.StartTime != nil, volumes: map[string]*volume{}}
		k.pods[object.UID], k.podUIDs[key] = p, object.UID
		k.podWorkers.add(string(object.UID))
	}
	// Any edit syncs the pod at once, which is why annotating it hurries an expansion.
	if edited := !maps.Equal(p.object.Annotations, object.Annotations) || !maps.Equal(p.object.Labels, object.Labels); edited && !p.nextSync.IsZero() {
		p.nextSync = time.Now()
		k.podWorkers.add(string(object.UID))
	}
	p.object = newer(p.object, object)
	ran := k.machine.containers[object.UID] != nil
	switch {
	case terminal(object.Status.Phase):
		k.end(p, object.Status.Phase)
	case object.DeletionTimestamp != nil && ran:
		// Containers answer SIGTERM at once, with exit code 0.
		k.end(p, v1.PodSucceeded)
	case object.DeletionTimestamp != nil,
		!ran && object.Status.Phase == v1.PodRunning && object.Spec.RestartPolicy == v1.RestartPolicyNever:
		k.end(p, v1.PodFailed)
	}
	k.statusWorkers.add(string(object.UID))
}

// end stops a pod's containers, which frees its volumes to be unmounted.
func (k *kubelet) end(p *pod, phase v1.PodPhase) {
	if p.ended != "" {
		return
	}
	uid := p.object.UID
	p.ended = phase
	if containers := k.machine.containers[uid]; containers.running() {
		containers.finished = time.Now()
		if !terminal(p.object.Status.Phase) {
			k.containerEvents(p, "Killing", "Stopping container %s")
		}
	}
	for name, volume := range k.volumes {
		if volume.mounts[uid] != nil {
			k.volumeWorkers.add(string(name))
		}
	}
	k.podWorkers.add(string(uid))
	k.statusWorkers.add(string(uid))
}

func (k *kubelet) reject(p *pod, reason, message string) {
	k.recorder.Event(p.object, v1.EventTypeWarning, reason, message)
	p.reason, p.message = reason, "Pod was rejected: "+message
	k.end(p, v1.PodFailed)
}

// syncPod takes a pod as far towards running as it can go.
func (k *kubelet) syncPod(ctx context.Context, uid string) (time.Duration, error) {
	p := k.pods[types.UID(uid)]
	if p == nil || p.ended != "" {
		return 0, nil
	}
	if !p.admitted {
		if err := k.admit(ctx, p); err != nil || !p.admitted {
			return 0, err
		}
		k.statusWorkers.add(uid)
	}
	var problems []string
	for _, source := range usedVolumes(p.object) {
		if _, known := p.volumes[source.Name]; known {
			continue
		}
		spec, err := k.lookUp(ctx, p.object, source)
		switch {
		case ctx.Err() != nil || p.ended != "":
			return 0, ctx.Err()
		case err != nil:
			problems = append(problems, err.Error())
		case spec == nil:
			p.volumes[source.Name] = nil
		default:
			p.volumes[source.Name] = k.want(spec, p.object.UID)
		}
	}
	again := k.resync(ctx, p)
	if ctx.Err() != nil || p.ended != "" {
		return 0, ctx.Err()
	}
	late := k.lateVolumes(p)
	switch {
	case problems != nil:
		err := fmt.Errorf("%s: %s", late, strings.Join(problems, "; "))
		k.recorder.Eventf(p.object, v1.EventTypeWarning, "FailedMount", "Unable to attach or mount volumes: %v", err)
		return 0, err
	case late.unmounted == nil:
		k.startContainers(p)
		return again, nil
	}
	if wait := k.awaitAttachments(ctx, p, late); wait > 0 && (again == 0 || wait < again) {
		again = wait
	}
	return again, nil
}

// lateVolumes names the volumes that keep a pod from starting.
type lateVolumes struct{ unmounted, unattached, unprocessed []string }

func (l lateVolumes) String() string {
	return fmt.Sprintf("unmounted volumes=%v, unattached volumes=%v, failed to process volumes=%v", l.unmounted, l.unattached, l.unprocessed)
}

func (k *kubelet) lateVolumes(p *pod) lateVolumes {
	var late lateVolumes
	for _, source := range usedVolumes(p.object) {
		switch volume, known := p.volumes[source.Name]; {
		case !known:
			late.unprocessed = append(late.unprocessed, source.Name)
		case volume == nil || volume.mounts[p.object.UID].state == mounted:
			continue
		case !volume.attached:
			late.unattached = append(late.unattached, source.Name)
		}
		late.unmounted = append(late.unmounted, source.Name)
	}
	slices.Sort(late.unmounted)
	slices.Sort(late.unattached)
	slices.Sort(late.unprocessed)
	return late
}

// awaitAttachments fails a pod that has waited in vain because the node is full, if the driver
// has a mutable attach limit. Other pods wait for ever, and need no timer.
func (k *kubelet) awaitAttachments(ctx context.Context, p *pod, late lateVolumes) (again time.Duration) {
	suspects := slices.DeleteFunc(slices.Clone(late.unattached), func(name string) bool {
		return !k.attachable(p.volumes[name]) || k.refreshPeriod(p.volumes[name].driver) == 0
	})
	if len(suspects) == 0 || k.machine.containers[p.object.UID].running() {
		return 0
	}
	if p.deadline.IsZero() {
		p.deadline = time.Now().Add(mountTimeout)
	}
	if left := time.Until(p.deadline); left > 0 {
		return left
	}
	for _, name := range suspects {
		volume := p.volumes[name]
		attachment, err := k.client.StorageV1().VolumeAttachments().Get(ctx, k.attachmentName(volume.volumeID), metav1.GetOptions{})
		if ctx.Err() != nil {
			return 0
		}
		if err != nil || attachment.Status.AttachError == nil || ptr.Deref(attachment.Status.AttachError.ErrorCode, 0) != int32(codes.ResourceExhausted) {
			continue
		}
		if driver := k.drivers[volume.driver]; driver != nil {
			k.refreshLimit(ctx, driver)
		}
		if ctx.Err() == nil && p.ended == "" {
			k.reject(p, "VolumeAttachmentLimitExceeded",
				fmt.Sprintf("Node has reached its volume attachment limit, rejecting pod. %s: %v", late, context.DeadlineExceeded))
		}
		return 0
	}
	p.deadline = time.Now().Add(mountTimeout)
	return mountTimeout
}

func (k *kubelet) startContainers(p *pod) {
	uid := p.object.UID
	if k.machine.containers[uid] != nil {
		return
	}
	started := &containers{started: time.Now()}
	if status := p.object.Status; status.Phase == v1.PodRunning && len(status.ContainerStatuses) > 0 {
		started.restarts = status.ContainerStatuses[0].RestartCount + 1
	}
	k.machine.containers[uid] = started
	k.containerEvents(p, "Started", "Started container %s")
	k.statusWorkers.add(string(uid))
}

func (k *kubelet) containerEvents(p *pod, reason, format string) {
	for _, container := range p.object.Spec.Containers {
		about, err := reference.GetPartialReference(scheme.Scheme, p.object, "spec.containers{"+container.Name+"}")
		utilruntime.Must(err)
		k.recorder.Eventf(about, v1.EventTypeNormal, reason, format, container.Name)
	}
}
