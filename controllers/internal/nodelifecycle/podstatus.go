package nodelifecycle

import (
	"context"
	"encoding/json"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// Upstream:
//   - pkg/util/pod/pod.go: PatchPodStatus
//   - pkg/controller/tainteviction/taint_eviction.go: addConditionAndDeletePod

// markDisrupted sets the DisruptionTarget condition, which says who is deleting a pod and why.
func markDisrupted(status *v1.PodStatus, generation int64, reason, message string) {
	i := slices.IndexFunc(status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.DisruptionTarget })
	if i < 0 {
		i, status.Conditions = len(status.Conditions), append(status.Conditions, v1.PodCondition{Type: v1.DisruptionTarget})
	}
	condition := &status.Conditions[i]
	if condition.Status != v1.ConditionTrue {
		condition.Status, condition.LastTransitionTime = v1.ConditionTrue, metav1.Now()
	}
	condition.ObservedGeneration, condition.Reason, condition.Message = generation, reason, message
}

// patchStatus puts the UID in the patch, so that it fails on a later pod of the same name.
func (c *shared) patchStatus(ctx context.Context, pod *v1.Pod, status *v1.PodStatus) error {
	if equality.Semantic.DeepEqual(&pod.Status, status) {
		return nil
	}
	before, err := json.Marshal(v1.Pod{Status: pod.Status})
	if err != nil {
		return err
	}
	after, err := json.Marshal(v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: pod.UID}, Status: *status})
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, v1.Pod{})
	if err != nil {
		return err
	}
	_, err = c.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch,
		metav1.PatchOptions{}, "status")
	return err
}
