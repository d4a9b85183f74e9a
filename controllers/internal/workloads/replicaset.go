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
	expected  *expectations
}

func addReplicaSetController(c *shared) {
	r := &replicaSetController{
		shared: c, recorder: c.process.Recorder("replicaset-controller"), written: c.newOwnWrites(),
		ownership: ownership[*v1.Pod]{c.replicaSets, c.pods},
	}
	r.loop = c.newLoop(r.sync)
	c.replicaSets.onEach(r.loop.add)
	r.expected = c.newExpectations(r.loop)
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
		r.expected.forget(key)
		return nil
	}
	if r.isStale(set) {
		return nil
	}
	if current, err := r.expected.areMet(set); !current {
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
		err = r.addReplicas(ctx, set, missing)
		failure = replicaFailure("FailedCreate", err)
	case missing < 0:
		slices.SortStableFunc(pods, deletionOrder)
		err = r.deletePods(ctx, r.expected.expect(set), r.recorder, set, pods[:-missing])
		failure = replicaFailure("FailedDelete", err)
	}
	if statusErr := r.updateStatus(ctx, set, pods, failure); statusErr != nil {
		return errors.Join(err, statusErr)
	}
	return err
}

func (r *replicaSetController) addReplicas(ctx context.Context, set *appsv1.ReplicaSet, count int) error {
	pods := slices.Repeat([]*v1.Pod{r.replicaSets.newPod(set, &set.Spec.Template)}, count)
	created, err := r.createPods(ctx, r.expected.expect(set), r.recorder, set, pods)
	for _, pod := range created {
		r.written.record(set, r.pods, pod)
	}
	return err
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
