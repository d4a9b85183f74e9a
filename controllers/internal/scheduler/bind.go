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

const (
	// The real scheduler looks at a pod's claims once every pollInterval. This one keeps that
	// beat, but skips the looks at which nothing has changed.
	pollInterval = time.Second
	bindTimeout  = 10 * time.Minute
)

// binding is a pod in its binding cycle.
type binding struct {
	pod *v1.Pod
	choice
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

// bindingKey has the UID because a cycle can outlive its pod, and meet the pod's successor.
func bindingKey(pod *v1.Pod) string {
	return objectKey(pod.Namespace, pod.Name) + "/" + string(pod.UID)
}

func (b *bindings) wake(topic topic) {
	for key := range b.waiting.keys[topic] {
		b.atNextPoll(key)
	}
}

// atNextPoll replaces the timer of the time-out, so none is left when the cycle ends.
func (b *bindings) atNextPoll(key string) {
	b.waiting.remove(key)
	b.queue.AddAfter(key, pollInterval-time.Since(b.byKey[key].written)%pollInterval)
}

// reserve assumes the pod's node and volumes, and starts its binding cycle.
func (s *scheduler) reserve(pod *v1.Pod, chosen *choice) error {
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
	s.cluster.place(pod, chosen.node)

	key := bindingKey(pod)
	s.bindings.byKey[key] = &binding{pod: pod, choice: *chosen}
	s.bindings.queue.Add(key)
	s.keepWorkerIdle()
	return nil
}

// keepWorkerIdle makes sure that one pod's slow request never holds up another pod.
func (s *scheduler) keepWorkerIdle() {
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
	s.keepWorkerIdle()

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
	// The workers of a dead process all wake at once, and must leave shared state alone.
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
		// The status of that name is now another pod's.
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
		s.announce(volumeFreed)
	}
	for _, claim := range b.provisions {
		s.assumedClaims.drop(claim)
		s.queue.wake(claimTopic(claim.Namespace, claim.Name))
	}
}
