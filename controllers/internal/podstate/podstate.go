// Package podstate says whether a pod still needs its volumes, as the storage controllers judge that.
package podstate

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Upstream:
//   - pkg/volume/util/util.go: IsPodTerminated

// Terminated is also true of a deleted pod that never started.
func Terminated(pod *v1.Pod) bool {
	if pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
		return true
	}
	return pod.DeletionTimestamp != nil && !slices.ContainsFunc(
		slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses),
		func(status v1.ContainerStatus) bool {
			return status.State.Terminated == nil && status.State.Waiting == nil
		})
}
