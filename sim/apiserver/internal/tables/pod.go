package tables

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func podRow(pod *corev1.Pod, now clock) row {
	ready, total := 0, len(pod.Spec.Containers)
	for _, container := range pod.Spec.InitContainers {
		if isSidecar(pod, container.Name) {
			total++
		}
	}
	// Once a pod is initialised, its finished init containers no longer count.
	counted := pod.Status.InitContainerStatuses
	if initStatus(pod) == "" || holds(pod, corev1.PodInitialized) {
		counted = slices.DeleteFunc(slices.Clone(counted),
			func(status corev1.ContainerStatus) bool { return !isSidecar(pod, status.Name) })
		counted = append(counted, pod.Status.ContainerStatuses...)
	}
	var restarts int
	var lastRestart metav1.Time
	for _, status := range counted {
		if status.Ready && status.State.Running != nil {
			ready++
		}
		restarts += int(status.RestartCount)
		if ended := status.LastTerminationState.Terminated; ended != nil && lastRestart.Before(&ended.FinishedAt) {
			lastRestart = ended.FinishedAt
		}
	}
	restarted := strconv.Itoa(restarts)
	if restarts > 0 && !lastRestart.IsZero() {
		restarted += " (" + now.since(lastRestart) + " ago)"
	}
	return row{
		pod.Name, fmt.Sprintf("%d/%d", ready, total), podStatus(pod), restarted, now.age(pod),
		cmp.Or(pod.Status.PodIP, none), cmp.Or(pod.Spec.NodeName, none), cmp.Or(pod.Status.NominatedNodeName, none),
		readinessGates(pod),
	}
}

func podStatus(pod *corev1.Pod) string {
	switch phase := pod.Status.Phase; {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		return "Unknown"
	case phase != corev1.PodSucceeded && phase != corev1.PodFailed:
		return "Terminating"
	}
	initializing := initStatus(pod)
	if initializing != "" && !holds(pod, corev1.PodInitialized) {
		return initializing
	}
	var trouble string
	var running bool
	for _, status := range pod.Status.ContainerStatuses {
		trouble = cmp.Or(trouble, whyNotRunning(status.State))
		running = running || status.Ready && status.State.Running != nil
	}
	switch {
	case trouble == "Completed" && running && holds(pod, corev1.PodReady):
		return "Running"
	case trouble == "Completed" && running:
		return "NotReady"
	}
	var gated string
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonSchedulingGated {
			gated = condition.Reason
		}
	}
	return cmp.Or(trouble, initializing, gated, pod.Status.Reason, string(pod.Status.Phase))
}

// initStatus describes the first init container that the pod still waits for, if any.
func initStatus(pod *corev1.Pod) string {
	for i, status := range pod.Status.InitContainerStatuses {
		ended, why := status.State.Terminated, whyNotRunning(status.State)
		switch {
		case ended != nil && ended.ExitCode == 0, isSidecar(pod, status.Name) && ptr.Deref(status.Started, false):
		case why != "" && why != "PodInitializing":
			return "Init:" + why
		default:
			return fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
		}
	}
	return ""
}

func whyNotRunning(state corev1.ContainerState) string {
	switch ended := state.Terminated; {
	case state.Waiting != nil:
		return state.Waiting.Reason
	case ended == nil:
		return ""
	case ended.Signal != 0:
		return cmp.Or(ended.Reason, fmt.Sprintf("Signal:%d", ended.Signal))
	default:
		return cmp.Or(ended.Reason, fmt.Sprintf("ExitCode:%d", ended.ExitCode))
	}
}

func isSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(container corev1.Container) bool {
		return container.Name == name && ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
	})
}

func holds(pod *corev1.Pod, wanted corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == wanted && condition.Status == corev1.ConditionTrue
	})
}

func readinessGates(pod *corev1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return none
	}
	open := 0
	for _, gate := range pod.Spec.ReadinessGates {
		if holds(pod, gate.ConditionType) {
			open++
		}
	}
	return fmt.Sprintf("%d/%d", open, len(pod.Spec.ReadinessGates))
}
