package scheduler

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/scheduler/schedule_one.go: bindingCycle, handleBindingCycleError, finishBinding
//   - pkg/scheduler/framework/plugins/volumebinding/binder.go: AssumePodVolumes, RevertAssumedPodVolumes
//   - pkg/scheduler/framework/plugins/defaultbinder/default_binder.go: Bind
//
// Differs on purpose: upstream starts a goroutine for each binding cycle. Here they go through a work queue, so that
// their order does not depend on the Go scheduler.

const (
	// The real scheduler checks a pod's claims once every pollInterval. The model keeps those times, but skips the
	// checks before which nothing has changed.
	pollInterval = time.Second
	bindTimeout  = 10 * time.Minute
)

// binding is a pod in its binding cycle.
type binding struct {
	pod *v1.Pod
	scheduleResult
	// written is when the volumes and claims were saved, and the wait began.
	written time.Time
}

// bindings runs the binding cycles. One that waits for its claims occupies no worker.
type bindings struct {
	queue         workQueue
	byKey         map[string]*binding
	waiting       subscriptions
	workers, busy int
}

// bindingKey includes the UID, because a binding cycle can outlive its pod and overlap with that of a new pod of the
// same name.
func bindingKey(pod *v1.Pod) string {
	return objectKey(pod.Namespace, pod.Name) + "/" + string(pod.UID)
}

func (b *bindings) wake(event clusterEvent) {
	for key := range b.waiting.keys[event] {
		b.atNextPoll(key)
	}
}

// atNextPoll replaces the timer of the time-out, so none is left when the cycle ends.
func (b *bindings) atNextPoll(key string) {
	b.waiting.remove(key)
	b.queue.AddAfter(key, pollInterval-time.Since(b.byKey[key].written)%pollInterval)
}

// reserve assumes the pod's node and volumes, and starts its binding cycle.
func (s *scheduler) reserve(pod *v1.Pod, chosen *scheduleResult) error {
	for i, match := range chosen.matches {
		volume, _, err := storagehelpers.GetBindVolumeToClaim(match.volume, match.claim)
		if err != nil {
			return fmt.Errorf(`running Reserve plugin "VolumeBinding": %w`, err)
		}
		chosen.matches[i].volume = volume
	}
	for _, match := range chosen.matches {
		s.assumedVolumes.add(match.volume)
	}
	for i, claim := range chosen.provisions {
		claim = claim.DeepCopy()
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, storagehelpers.AnnSelectedNode, chosen.node)
		chosen.provisions[i] = claim
		s.assumedClaims.add(claim)
	}
	s.nodeCache.place(pod, chosen.node)

	key := bindingKey(pod)
	s.bindings.byKey[key] = &binding{pod: pod, scheduleResult: *chosen}
	s.bindings.queue.Add(key)
	s.ensureIdleWorker()
	return nil
}

// ensureIdleWorker adds a worker if all are busy, so that one pod's slow request never delays another pod.
func (s *scheduler) ensureIdleWorker() {
	if s.bindings.busy == s.bindings.workers {
		s.bindings.workers++
		s.process.Work(s.bindings.queue, 1, s.continueBinding)
	}
}

// continueBinding takes a binding cycle as far as it can go without waiting.
func (s *scheduler) continueBinding(ctx context.Context, key string) error {
	b := s.bindings.byKey[key]
	s.bindings.waiting.remove(key)
	s.bindings.busy++
	s.ensureIdleWorker()

	ready, err := s.preBind(ctx, key, b)
	if err != nil {
		err = fmt.Errorf(`running PreBind plugin "VolumeBinding": %w`, err)
	} else if ready {
		err = s.bind(ctx, b)
	}
	if ctx.Err() == nil && (ready || err != nil) {
		delete(s.bindings.byKey, key)
		s.finishBinding(ctx, b, err)
	}
	// A crash unblocks all workers at once, so they must not touch shared state.
	if ctx.Err() == nil {
		s.bindings.busy--
	}
	return nil
}

func (s *scheduler) bind(ctx context.Context, b *binding) error {
	err := s.client.CoreV1().Pods(b.pod.Namespace).Bind(ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.pod.Namespace, Name: b.pod.Name, UID: b.pod.UID},
		Target:     v1.ObjectReference{Kind: "Node", Name: b.node},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf(`running Bind plugin "DefaultBinder": %w`, err)
	}
	return nil
}

func (s *scheduler) finishBinding(ctx context.Context, b *binding, err error) {
	key := objectKey(b.pod.Namespace, b.pod.Name)
	cached := s.cachedPod(b.pod.Namespace, b.pod.Name)
	gone := cached == nil || cached.UID != b.pod.UID
	if gone {
		s.release(b.pod.UID)
	}
	if err == nil {
		s.logger.V(2).Info("Successfully bound pod to node", "pod", klog.KObj(b.pod), "node", b.node)
		s.recorder.Eventf(b.pod, v1.EventTypeNormal, "Scheduled", "Successfully assigned %s to %s", key, b.node)
		return
	}

	s.unreserve(b)
	switch {
	case cached == nil:
		s.reportFailure(ctx, b.pod, v1.PodReasonSchedulerError, err.Error())
	case gone:
		// A new pod has the same name, and its status must not get this failure.
	case cached.Spec.NodeName != "":
		// The binding was saved, and only its reply was lost.
		s.reportFailure(ctx, b.pod, v1.PodReasonSchedulerError, err.Error())
	default:
		s.release(b.pod.UID)
		s.queue.backOff(key)
		s.reportFailure(ctx, cached, v1.PodReasonSchedulerError, err.Error())
	}
}

func (s *scheduler) unreserve(b *binding) {
	for _, match := range b.matches {
		s.assumedVolumes.drop(match.volume)
		s.notify(volumeFreed)
	}
	for _, claim := range b.provisions {
		s.assumedClaims.drop(claim)
		s.queue.wake(claimEvent(claim.Namespace, claim.Name))
	}
}
