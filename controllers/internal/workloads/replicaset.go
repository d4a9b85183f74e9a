package workloads

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/record"
)

// Upstream:
//   - pkg/controller/replicaset/replica_set.go: syncReplicaSet, manageReplicas, getPodsToDelete
//   - pkg/controller/replicaset/replica_set_utils.go: calculateStatus, updateReplicaSetStatus
//
// Differs on purpose: pods are created and deleted one at a time, not in batches. The choice of pods to delete
// ignores restarts and how many pods share a node.

// replicaSetController keeps a number of active pods. A terminating pod does not count, so
// its replacement starts while it still holds its volumes.
type replicaSetController struct {
	*shared
	recorder  record.EventRecorder
	loop      *loop
	written   ownWrites
	ownership ownership[*v1.Pod]
	expected  map[string]*expectation
}

func addReplicaSetController(c *shared) {
	r := &replicaSetController{
		shared: c, recorder: c.process.Recorder("replicaset-controller"), written: c.newOwnWrites(),
		ownership: ownership[*v1.Pod]{c.replicaSets, c.pods}, expected: map[string]*expectation{},
	}
	r.loop = c.newLoop(r.sync)
	c.replicaSets.onEach(r.loop.add)
	c.pods.onChange(r.observe)
	r.ownership.enqueueOwners(r.loop, func(set metav1.Object) *metav1.LabelSelector {
		return set.(*appsv1.ReplicaSet).Spec.Selector
	})
}

func inactive(pod *v1.Pod) bool { return finished(pod) || pod.DeletionTimestamp != nil }

func (r *replicaSetController) sync(ctx context.Context, key string) error {
	if err := r.written.ensureCached(key); err != nil {
		return err
	}
	set, ok := r.replicaSets.cached(key).(*appsv1.ReplicaSet)
	if !ok {
		delete(r.expected, key)
		return nil
	}
	if r.isStale(set) {
		return nil
	}
	if current, err := r.cacheIsCurrent(set); !current {
		return err
	}
	pods, err := r.ownership.claimDependents(set, set.Spec.Selector, nil)
	if err != nil {
		return err
	}
	pods = slices.DeleteFunc(pods, inactive)

	var failure *appsv1.ReplicaSetCondition
	switch missing := int(*set.Spec.Replicas) - len(pods); {
	case set.DeletionTimestamp != nil:
	case missing > 0:
		err = r.createPods(ctx, set, missing)
		failure = replicaFailure("FailedCreate", err)
	case missing < 0:
		slices.SortStableFunc(pods, deletionOrder)
		err = r.deletePods(ctx, set, pods[:-missing])
		failure = replicaFailure("FailedDelete", err)
	}
	if statusErr := r.updateStatus(ctx, set, pods, failure); statusErr != nil {
		return errors.Join(err, statusErr)
	}
	return err
}

func (r *replicaSetController) createPods(ctx context.Context, set *appsv1.ReplicaSet, count int) error {
	expected := r.expect(set)
	for range count {
		expected.creations++
		pod, err := r.client.CoreV1().Pods(set.Namespace).Create(ctx, r.replicaSets.newPod(set, &set.Spec.Template),
			metav1.CreateOptions{})
		if err != nil {
			if apierrors.IsInvalid(err) {
				expected.creations--
			} else {
				expected.expire()
			}
			if !apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
				r.recorder.Eventf(set, v1.EventTypeWarning, "FailedCreate", "Error creating: %v", err)
			}
			return err
		}
		r.written.record(set, r.pods, pod)
		r.recorder.Eventf(set, v1.EventTypeNormal, "SuccessfulCreate", "Created pod: %s", pod.Name)
	}
	return nil
}

func (r *replicaSetController) deletePods(ctx context.Context, set *appsv1.ReplicaSet, pods []*v1.Pod) error {
	expected := r.expect(set)
	for _, pod := range pods {
		expected.deletions.Insert(pod.UID)
		switch err := r.client.CoreV1().Pods(set.Namespace).Delete(ctx, pod.Name, withUIDPrecondition(pod)); {
		case apierrors.IsNotFound(err):
			expected.expire()
		case err != nil:
			expected.expire()
			r.recorder.Eventf(set, v1.EventTypeWarning, "FailedDelete", "Error deleting: %v", err)
			return err
		default:
			r.recorder.Eventf(set, v1.EventTypeNormal, "SuccessfulDelete", "Deleted pod: %s", pod.Name)
		}
	}
	return nil
}

// deletionOrder sorts first the pods that a scale-down should delete first: those that have got least far, then those
// with the lowest deletion cost, then the newest.
func deletionOrder(a, b *v1.Pod) int {
	progress := func(pod *v1.Pod) int {
		return slices.Index([]bool{pod.Spec.NodeName == "", pod.Status.Phase != v1.PodRunning, !ready(pod), true}, true)
	}
	cost := func(pod *v1.Pod) int {
		value, _ := strconv.Atoi(pod.Annotations[v1.PodDeletionCost]) // Without one the cost is zero.
		return value
	}
	aReady, _ := readySince(a)
	bReady, _ := readySince(b)
	return cmp.Or(cmp.Compare(progress(a), progress(b)), cmp.Compare(cost(a), cost(b)),
		bReady.Compare(aReady), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
}

func replicaFailure(reason string, err error) *appsv1.ReplicaSetCondition {
	if err == nil {
		return nil
	}
	return &appsv1.ReplicaSetCondition{
		Type: appsv1.ReplicaSetReplicaFailure, Status: v1.ConditionTrue, Reason: reason, Message: err.Error(),
		LastTransitionTime: metav1.Now(),
	}
}

func (r *replicaSetController) updateStatus(
	ctx context.Context, set *appsv1.ReplicaSet, pods []*v1.Pod, failure *appsv1.ReplicaSetCondition,
) error {
	status := appsv1.ReplicaSetStatus{ObservedGeneration: set.Generation, Replicas: int32(len(pods))}
	if failure != nil {
		// The condition keeps the first failure until a sync succeeds.
		status.Conditions = set.Status.Conditions
		if len(status.Conditions) == 0 {
			status.Conditions = []appsv1.ReplicaSetCondition{*failure}
		}
	}
	labelled := labels.SelectorFromValidatedSet(set.Spec.Template.Labels)
	for _, pod := range pods {
		status.FullyLabeledReplicas += oneIf(labelled.Matches(labels.Set(pod.Labels)))
		status.ReadyReplicas += oneIf(ready(pod))
		status.AvailableReplicas += oneIf(r.loop.available(set, pod, set.Spec.MinReadySeconds))
	}
	if equality.Semantic.DeepEqual(status, set.Status) {
		return nil
	}
	set = set.DeepCopy()
	set.Status = status
	saved, err := r.client.AppsV1().ReplicaSets(set.Namespace).UpdateStatus(ctx, set, metav1.UpdateOptions{})
	return r.recordWrite(set, saved, err)
}

func oneIf(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}
