package kubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/reference"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/release"
)

// Upstream:
//   - pkg/kubelet/kubelet.go: HandlePodAdditions, SyncPod, SyncTerminatingPod, rejectPod
//   - pkg/kubelet/volumemanager/volume_manager.go: WaitForAttachAndMount
//   - pkg/kubelet/volumemanager/populator/desired_state_of_world_populator.go: processPodVolumes
//   - pkg/volume/csi/csi_plugin.go: VerifyExhaustedResource
//
// Differs on purpose: containers start and stop at once. The pod worker looks up the pod's volumes itself, where
// upstream has a populator that polls.

// mountTimeout is how long a pod worker waits for volumes before it checks whether the node's attach limit is the
// cause.
const mountTimeout = 2*time.Minute + 3*time.Second

// relistDelay is how long a real kubelet takes, on average, to see that a container has started. It looks once a second.
const relistDelay = 500 * time.Millisecond

type pod struct {
	// object is the latest version seen.
	object   *v1.Pod
	admitted bool
	// volumes holds, by their names in the pod, the volumes that have been looked up. It holds
	// nil for those that need no work, such as an emptyDir.
	volumes map[string]*volume
	// deadline is the end of the present wait for volumes.
	deadline time.Time
	// seen is the time from which periodic syncs are counted. nextSync is set only while the next one would find a
	// grown volume.
	seen, nextSync time.Time
	// queuedSync is when a sync is due that follows an edit or the start of the containers. The real pod worker gets to
	// it only when it no longer waits for volumes.
	queuedSync time.Time
	// republishDue asks the pod's next sync to have its volumes published again.
	republishDue bool
	// finalPhase is the terminal phase, once there is one. From then on the pod needs no volumes.
	finalPhase      v1.PodPhase
	reason, message string
	// removed is set once the final delete has been answered.
	removed bool
	tokens  map[tokenKey]authenticationv1.TokenRequestStatus
	// stopRounds ends the periodic calls that began at roundsBegan.
	stopRounds  context.CancelFunc
	roundsBegan time.Time
}

func terminal(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

// observePod identifies pods by UID, because one change can hold both the deletion of a pod and the creation of
// another with the same name.
func (k *kubelet) observePod(key string) {
	name, err := cache.ParseObjectName(key)
	utilruntime.Must(err)
	object, err := k.podLister.Pods(name.Namespace).Get(name.Name)
	if uid, known := k.podUIDs[key]; known && (err != nil || object.UID != uid) {
		k.terminatePod(k.pods[uid], v1.PodFailed)
		k.enqueueVolumes(uid)
		delete(k.podUIDs, key)
		delete(k.pods, uid)
		delete(k.machine.containers, uid)
	}
	if err != nil {
		return
	}
	p := k.pods[object.UID]
	if p == nil {
		p = &pod{
			object: object, seen: time.Now(), admitted: object.Status.StartTime != nil, volumes: map[string]*volume{},
			tokens: map[tokenKey]authenticationv1.TokenRequestStatus{}, stopRounds: func() {},
		}
		k.pods[object.UID], k.podUIDs[key] = p, object.UID
		k.podWorkers.add(string(object.UID))
	}
	// Any edit syncs the pod, which is why annotating a pod speeds up an expansion.
	if !maps.Equal(p.object.Annotations, object.Annotations) || !maps.Equal(p.object.Labels, object.Labels) {
		p.queuedSync = time.Now()
		k.podWorkers.add(string(object.UID))
		k.restartRounds(p)
	}
	p.object = newer(p.object, object)
	ran := k.machine.containers[object.UID].ranSinceBoot()
	switch {
	case terminal(object.Status.Phase):
		k.terminatePod(p, object.Status.Phase)
	case ran && !k.machine.containers[object.UID].running():
		// The containers exited under an earlier kubelet, which did not get to report it.
		k.terminatePod(p, k.machine.containers[object.UID].phase())
	case object.DeletionTimestamp != nil && ran:
		// Containers answer SIGTERM at once, with exit code 0.
		k.terminatePod(p, v1.PodSucceeded)
	case object.DeletionTimestamp != nil,
		!ran && object.Status.Phase == v1.PodRunning && object.Spec.RestartPolicy == v1.RestartPolicyNever:
		k.terminatePod(p, v1.PodFailed)
	}
	k.statusWorkers.add(string(object.UID))
}

// terminatePod stops a pod's containers, which frees its volumes to be unmounted.
func (k *kubelet) terminatePod(p *pod, phase v1.PodPhase) {
	if p.finalPhase != "" {
		return
	}
	uid := p.object.UID
	p.finalPhase = phase
	if containers := k.machine.containers[uid]; containers.running() {
		containers.finished = time.Now()
		if !terminal(p.object.Status.Phase) {
			k.containerEvents(p, "Killing", "Stopping container %s")
		}
	}
	p.stopRounds()
	// The real populator does not wait for an operation that is under way. If that operation then forgets an uncertain
	// mount, nothing mounts or unmounts the volume again.
	for _, v := range k.volumes {
		if m := v.mounts[uid]; m != nil && m.state != unmounted {
			m.spec = nil
		}
	}
	k.enqueueVolumes(uid)
	k.podWorkers.add(string(uid))
	k.statusWorkers.add(string(uid))
}

func (k *kubelet) enqueueVolumes(pod types.UID) {
	for name, volume := range k.volumes {
		if volume.mounts[pod] != nil {
			k.volumeWorkers.add(string(name))
		}
	}
}

func (k *kubelet) rejectPod(p *pod, reason, message string) {
	k.recorder.Event(p.object, v1.EventTypeWarning, reason, message)
	p.reason, p.message = reason, "Pod was rejected: "+message
	k.terminatePod(p, v1.PodFailed)
}

// syncPod takes a pod as far towards running as it can go.
func (k *kubelet) syncPod(ctx context.Context, uid string) (time.Duration, error) {
	p := k.pods[types.UID(uid)]
	if p == nil || p.finalPhase != "" {
		return 0, nil
	}
	if !p.admitted {
		err := k.admit(ctx, p)
		if err != nil || !p.admitted {
			return 0, err
		}
		k.statusWorkers.add(uid)
	}
	var problems []string
	var found []*volumeSpec
	for _, source := range usedVolumes(p.object) {
		if _, known := p.volumes[source.Name]; known {
			continue
		}
		spec, err := k.createVolumeSpec(ctx, p.object, source)
		switch {
		case ctx.Err() != nil || p.finalPhase != "":
			return 0, ctx.Err()
		case err != nil:
			problems = append(problems, err.Error())
		case spec == nil:
			p.volumes[source.Name] = nil
		default:
			found = append(found, spec)
		}
	}
	// The real reconciler polls, and so usually finds all of a pod's volumes at once. Of two names for one volume, the
	// last decides whether it is read-only.
	for _, spec := range found {
		p.volumes[spec.outerName] = k.addPodToVolume(spec, p.object.UID)
	}
	again := k.resync(ctx, p)
	if ctx.Err() != nil || p.finalPhase != "" {
		return 0, ctx.Err()
	}
	if p.republishDue {
		k.markRemounts(p)
	}
	pending := k.pendingVolumes(p)
	switch {
	case problems != nil:
		err := fmt.Errorf("%s: %s", pending, strings.Join(problems, "; "))
		k.recorder.Eventf(p.object, v1.EventTypeWarning, "FailedMount", "Unable to attach or mount volumes: %v", err)
		return 0, err
	case pending.unmounted == nil:
		k.startContainers(p)
		return sooner(sooner(again, k.runQueuedSync(p)), k.syncExit(p)), nil
	}
	return sooner(again, k.awaitAttachments(ctx, p, pending)), nil
}

// sooner gives the shorter of two waits, where zero stands for none.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b > 0 && b < a {
		return b
	}
	return a
}

// runQueuedSync drops a sync that would find nothing to do, so that Settle need not wait for it.
func (k *kubelet) runQueuedSync(p *pod) (again time.Duration) {
	if p.queuedSync.IsZero() {
		return 0
	}
	if len(k.grownVolumes(p)) > 0 || slices.ContainsFunc(p.mountedVolumes(), k.republishes) {
		if left := time.Until(p.queuedSync); left > 0 {
			return left
		}
		k.syncNow(p)
	}
	p.queuedSync = time.Time{}
	return 0
}

// syncNow has a pod's grown volumes looked up, and its volumes published again if their driver asks for that. A volume
// that needs both is expanded as part of the mount.
func (k *kubelet) syncNow(p *pod) {
	p.republishDue, p.nextSync = true, time.Now()
	k.podWorkers.add(string(p.object.UID))
}

// pendingVolumes names the volumes that keep a pod from starting.
type pendingVolumes struct{ unmounted, unattached, unprocessed []string }

func (l pendingVolumes) String() string {
	return fmt.Sprintf("unmounted volumes=%v, unattached volumes=%v, failed to process volumes=%v", l.unmounted,
		l.unattached, l.unprocessed)
}

func (k *kubelet) pendingVolumes(p *pod) pendingVolumes {
	var pending pendingVolumes
	for _, source := range usedVolumes(p.object) {
		switch volume, known := p.volumes[source.Name]; {
		case !known:
			pending.unprocessed = append(pending.unprocessed, source.Name)
		case volume == nil || k.isMountedAs(volume.mounts[p.object.UID], source.Name):
			continue
		case !volume.attached:
			pending.unattached = append(pending.unattached, source.Name)
		}
		pending.unmounted = append(pending.unmounted, source.Name)
	}
	slices.Sort(pending.unmounted)
	slices.Sort(pending.unattached)
	slices.Sort(pending.unprocessed)
	return pending
}

// isMountedAs looks a mount up by its name in the pod. Kubernetes 1.34 keeps one such name for each volume, so a pod that
// has a volume under two names waits for ever.
func (k *kubelet) isMountedAs(m *mount, name string) bool {
	return m.state == mounted && (m.spec.outerName == name || k.process.Release().Has(release.OneVolumeUnderTwoNames))
}

// awaitAttachments fails a pod whose volume cannot be attached because the node is at its limit, if the driver's
// attach limit is mutable. Other pods wait for ever, and need no timer.
func (k *kubelet) awaitAttachments(ctx context.Context, p *pod, pending pendingVolumes) (again time.Duration) {
	limited := slices.DeleteFunc(slices.Clone(pending.unattached), func(name string) bool {
		return !k.attachable(p.volumes[name]) || k.refreshPeriod(p.volumes[name].driver) == 0
	})
	if len(limited) == 0 || k.machine.containers[p.object.UID].running() {
		return 0
	}
	if p.deadline.IsZero() {
		p.deadline = time.Now().Add(mountTimeout)
	}
	if left := time.Until(p.deadline); left > 0 {
		return left
	}
	for _, name := range limited {
		volume := p.volumes[name]
		attachment, err := k.client.StorageV1().VolumeAttachments().Get(ctx, k.attachmentName(volume.volumeID),
			metav1.GetOptions{})
		if ctx.Err() != nil {
			return 0
		}
		if err != nil || attachment.Status.AttachError == nil ||
			ptr.Deref(attachment.Status.AttachError.ErrorCode, 0) != int32(codes.ResourceExhausted) {
			continue
		}
		if driver := k.drivers[volume.driver]; driver != nil {
			k.refreshLimit(ctx, driver)
		}
		if ctx.Err() == nil && p.finalPhase == "" {
			k.rejectPod(p, "VolumeAttachmentLimitExceeded",
				fmt.Sprintf("Node has reached its volume attachment limit, rejecting pod. %s: %v", pending,
					context.DeadlineExceeded))
		}
		return 0
	}
	p.deadline = time.Now().Add(mountTimeout)
	return mountTimeout
}

func (k *kubelet) startContainers(p *pod) {
	uid := p.object.UID
	if k.machine.containers[uid].ranSinceBoot() {
		return
	}
	started := &containers{started: time.Now()}
	if status := p.object.Status; status.Phase == v1.PodRunning && len(status.ContainerStatuses) > 0 {
		started.restarts = status.ContainerStatuses[0].RestartCount + 1
	}
	k.machine.containers[uid] = started
	k.containerEvents(p, "Started", "Started container %s")
	// The real kubelet syncs a pod again when it sees its containers run.
	if p.queuedSync.IsZero() {
		p.queuedSync = time.Now().Add(relistDelay)
	}
	k.statusWorkers.add(string(uid))
}

func (k *kubelet) containerEvents(p *pod, reason, format string) {
	for _, container := range p.object.Spec.Containers {
		about, err := reference.GetPartialReference(scheme.Scheme, p.object, "spec.containers{"+container.Name+"}")
		utilruntime.Must(err)
		k.recorder.Eventf(about, v1.EventTypeNormal, reason, format, container.Name)
	}
}
