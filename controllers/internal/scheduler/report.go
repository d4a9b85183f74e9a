package scheduler

import (
	"context"
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/scheduler/schedule_one.go: handleSchedulingFailure, updatePod
//
// Differs on purpose: no node is ever nominated, since there is no preemption.

// reportFailure records an Event for every attempt, and the PodScheduled condition if it
// would say something new. A patch that fails is not repeated.
func (s *scheduler) reportFailure(ctx context.Context, pod *v1.Pod, reason, message string) {
	s.logger.V(2).Info("Unable to schedule pod", "pod", klog.KObj(pod), "reason", reason, "err", message)
	s.recorder.Event(pod, v1.EventTypeWarning, "FailedScheduling", message)

	condition := v1.PodCondition{
		Type:               v1.PodScheduled,
		Status:             v1.ConditionFalse,
		ObservedGeneration: pod.Generation,
		LastTransitionTime: metav1.Now(),
		Reason:             reason,
		Message:            message,
	}
	for _, old := range pod.Status.Conditions {
		if old.Type == condition.Type && old.Status == condition.Status {
			if old.Reason == reason && old.Message == message && old.ObservedGeneration == pod.Generation {
				return
			}
			condition.LastTransitionTime = old.LastTransitionTime
		}
	}
	patch, err := json.Marshal(map[string]v1.PodStatus{"status": {Conditions: []v1.PodCondition{condition}}})
	utilruntime.Must(err)
	_, err = s.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch,
		metav1.PatchOptions{}, "status")
	if err != nil {
		s.logger.Error(err, "Error updating pod", "pod", klog.KObj(pod))
	}
}
