package kubelet

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/kubelet/status/status_manager.go: syncPod, canBeDeleted
//   - pkg/kubelet/kubelet_pods.go: generateAPIPodStatus, getPhase, convertToAPIContainerStatuses
//   - pkg/kubelet/status/generate.go: GeneratePodReadyCondition, GeneratePodInitializedCondition
//
// Differs on purpose: containers start and stop at once.
//
// Unintended difference: upstream reads the pod from the API server before each patch. The model patches the latest
// version that it has seen.

// syncStatus writes a pod's status. It removes a deleted pod after the terminal phase is
// written and the volumes are unpublished, without waiting for them to be unstaged.
func (k *kubelet) syncStatus(ctx context.Context, key string) (time.Duration, error) {
	uid := types.UID(key)
	p := k.pods[uid]
	if p == nil || p.removed || !p.admitted && p.finalPhase == "" {
		return 0, nil
	}
	name, pods := p.object.Name, k.client.CoreV1().Pods(p.object.Namespace)
	containers := k.machine.containers[uid]
	isOwn := func(key podVolume) bool { return key.pod == uid }
	// A pod that is deleted before it has started stays Pending for as long as it has mounts.
	staysPending := p.finalPhase != "" && p.reason == "" && containers == nil && p.object.Status.Phase == v1.PodPending &&
		(k.hasMounts(uid) || k.machine.hasMountPoint(isOwn))
	if status := p.status(containers); !staysPending && !sameEncoding(&status, &p.object.Status) {
		// The UID in the patch makes it fail on a later pod of the same name.
		patch, err := twoWayPatch(&v1.Pod{Status: p.object.Status},
			&v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}, Status: status})
		if err != nil {
			return 0, err
		}
		written, err := pods.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		if ctx.Err() != nil || err != nil {
			return 0, ignoreNotFound(err)
		}
		p.object = newer(p.object, written)
	}
	if p.object.DeletionTimestamp == nil || p.finalPhase == "" || k.hasMounts(uid) {
		return 0, nil
	}
	if k.machine.hasMountPoint(isOwn) {
		// The volume manager has forgotten a mount. Only its removal by hand, or a restart, lets the pod go.
		return syncPeriod, nil
	}
	if !terminal(p.object.Status.Phase) {
		return 0, nil
	}
	err := pods.Delete(ctx, name, metav1.DeleteOptions{
		GracePeriodSeconds: ptr.To[int64](0), Preconditions: &metav1.Preconditions{UID: &uid},
	})
	if ctx.Err() != nil || ignoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return 0, err
	}
	// After a Conflict the delete is retried. If the cause is a new pod of the same name, its watch event ends the
	// retries.
	p.removed = !apierrors.IsConflict(err)
	return 0, ignoreNotFound(err)
}

// status gives the pod's status with the fields that the kubelet owns brought up to date.
func (p *pod) status(c *containers) v1.PodStatus {
	status, spec := *p.object.Status.DeepCopy(), &p.object.Spec
	if status.StartTime == nil {
		status.StartTime = ptr.To(apiTime(time.Now()))
	}
	switch {
	case p.finalPhase != "":
		status.Phase = p.finalPhase
	case c.running():
		status.Phase = v1.PodRunning
	}
	if p.reason != "" {
		status.Reason, status.Message = p.reason, p.message
	}
	if !p.admitted {
		return status
	}

	state := p.containerState(c)
	status.ContainerStatuses = containerStatuses(spec.Containers, status.ContainerStatuses, state, c)
	initialized := c != nil || len(spec.InitContainers) == 0
	if c != nil {
		state = v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
			Reason: "Completed", StartedAt: apiTime(c.started), FinishedAt: apiTime(c.started),
		}}
	}
	status.InitContainerStatuses = containerStatuses(spec.InitContainers, status.InitContainerStatuses, state, c)

	reason, message := "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", containerNames(spec.Containers))
	switch p.finalPhase {
	case v1.PodSucceeded:
		reason, message = "PodCompleted", ""
	case v1.PodFailed:
		reason, message = "PodFailed", ""
	}
	setCondition(&status, v1.PodReadyToStartContainers, c.running(), "", "")
	setCondition(&status, v1.PodInitialized, initialized, "ContainersNotInitialized",
		fmt.Sprintf("containers with incomplete status: %v", containerNames(spec.InitContainers)))
	setCondition(&status, v1.PodReady, c.running(), reason, message)
	setCondition(&status, v1.ContainersReady, c.running(), reason, message)
	setCondition(&status, v1.PodScheduled, true, "", "")
	return status
}

func (p *pod) containerState(c *containers) v1.ContainerState {
	switch {
	case c.running():
		return v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: apiTime(c.started)}}
	case c != nil:
		exit := &v1.ContainerStateTerminated{Reason: "Completed", StartedAt: apiTime(c.started), FinishedAt: apiTime(c.finished)}
		switch {
		case c.lost:
			// This is how containerd reports a container whose process it cannot find.
			exit.ExitCode, exit.Reason = 255, "Unknown"
		case p.finalPhase == v1.PodFailed:
			exit.ExitCode, exit.Reason = max(c.exitCode, 1), "Error"
		}
		return v1.ContainerState{Terminated: exit}
	case p.finalPhase != "":
		return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
			ExitCode: 137, Reason: "ContainerStatusUnknown",
			Message: "The container could not be located when the pod was terminated",
		}}
	case len(p.object.Spec.InitContainers) > 0:
		return v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "PodInitializing"}}
	}
	return v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ContainerCreating"}}
}

func containerStatuses(
	specs []v1.Container, old []v1.ContainerStatus, state v1.ContainerState, c *containers,
) []v1.ContainerStatus {
	var statuses []v1.ContainerStatus
	for _, container := range specs {
		status := v1.ContainerStatus{
			Name: container.Name, Image: container.Image, State: state, Ready: c.running(), Started: ptr.To(state.Running != nil),
		}
		if i := slices.IndexFunc(old, func(s v1.ContainerStatus) bool { return s.Name == container.Name }); i >= 0 {
			status.RestartCount = old[i].RestartCount
			// A container that ended on an earlier machine of this name keeps its state.
			if c == nil && old[i].State.Terminated != nil {
				status.State = old[i].State
			}
		}
		if c != nil {
			status.RestartCount = c.restarts
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// setCondition uses the reason and the message only if the condition does not hold.
func setCondition(status *v1.PodStatus, kind v1.PodConditionType, holds bool, reason, message string) {
	condition := v1.PodCondition{Type: kind, Status: v1.ConditionTrue, LastTransitionTime: apiTime(time.Now())}
	if !holds {
		condition.Status, condition.Reason, condition.Message = v1.ConditionFalse, reason, message
	}
	switch i := slices.IndexFunc(status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[i].Status == condition.Status:
		status.Conditions[i].Reason, status.Conditions[i].Message = condition.Reason, condition.Message
	default:
		status.Conditions[i] = condition
	}
}

func containerNames(containers []v1.Container) []string {
	var names []string
	for _, container := range containers {
		names = append(names, container.Name)
	}
	return names
}

// apiTime truncates a time to seconds, as the API does, so that a status compares equal to its stored copy.
func apiTime(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
