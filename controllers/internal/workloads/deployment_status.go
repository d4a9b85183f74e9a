package workloads

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Upstream:
//   - pkg/controller/deployment/sync.go: calculateStatus, checkPausedConditions
//   - pkg/controller/deployment/progress.go: syncRolloutStatus, getReplicaFailures
//
// Differs on purpose: there is no progress deadline.

func (r *deploymentSync) complete() bool {
	latest := count(r.latest)
	return latest.existing == r.replicas && latest.available == r.replicas && count(r.old...).existing == 0
}

func (r *deploymentSync) updateStatus(ctx context.Context) error {
	deployment, total := r.deployment.DeepCopy(), count(r.all()...)
	status := &deployment.Status
	status.ObservedGeneration = deployment.Generation
	status.Replicas, status.UpdatedReplicas, status.ReadyReplicas = total.existing, count(r.latest).existing, total.ready
	status.AvailableReplicas, status.UnavailableReplicas = total.available, total.wanted-total.available

	if total.available >= r.replicas-r.unavailable {
		setCondition(status, appsv1.DeploymentAvailable, v1.ConditionTrue, "MinimumReplicasAvailable",
			"Deployment has minimum availability.")
	} else {
		setCondition(status, appsv1.DeploymentAvailable, v1.ConditionFalse, "MinimumReplicasUnavailable",
			"Deployment does not have minimum availability.")
	}
	r.describeProgress(status)
	r.describeFailure(status)
	if r.latest != nil {
		metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, revisionAnnotation, r.latest.Annotations[revisionAnnotation])
	}
	if equality.Semantic.DeepEqual(deployment.Status, r.deployment.Status) {
		return nil
	}
	saved, err := r.client.AppsV1().Deployments(deployment.Namespace).UpdateStatus(ctx, deployment, metav1.UpdateOptions{})
	return r.recordWrite(deployment, saved, err)
}

func (r *deploymentSync) describeProgress(status *appsv1.DeploymentStatus) {
	if r.deployment.Spec.Paused {
		setCondition(status, appsv1.DeploymentProgressing, v1.ConditionUnknown, "DeploymentPaused", "Deployment is paused")
		return
	}
	subject := fmt.Sprintf("Deployment %q", r.deployment.Name)
	if r.latest != nil {
		subject = fmt.Sprintf("ReplicaSet %q", r.latest.Name)
	}
	// A finished rollout stays finished when it later loses a pod.
	done := subject + " has successfully progressed."
	saysDone := func(c appsv1.DeploymentCondition) bool { return c.Message == done }
	if r.complete() || slices.ContainsFunc(status.Conditions, saysDone) {
		setCondition(status, appsv1.DeploymentProgressing, v1.ConditionTrue, "NewReplicaSetAvailable", done)
	} else {
		setCondition(status, appsv1.DeploymentProgressing, v1.ConditionTrue, "ReplicaSetUpdated", subject+" is progressing.")
	}
}

// describeFailure passes on why a ReplicaSet cannot create or delete pods.
func (r *deploymentSync) describeFailure(status *appsv1.DeploymentStatus) {
	for _, set := range slices.Backward(r.all()) {
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure {
				setCondition(status, appsv1.DeploymentReplicaFailure, condition.Status, condition.Reason, condition.Message)
				return
			}
		}
	}
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentReplicaFailure
	})
}

func setCondition(
	status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType, value v1.ConditionStatus, reason, message string,
) {
	i := slices.IndexFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == kind })
	if i < 0 {
		i, status.Conditions = len(status.Conditions), append(status.Conditions, appsv1.DeploymentCondition{Type: kind})
	}
	condition := &status.Conditions[i]
	if condition.Status != value {
		condition.Status, condition.LastTransitionTime = value, metav1.Now()
	}
	if condition.Reason != reason || condition.Message != message {
		condition.Reason, condition.Message, condition.LastUpdateTime = reason, message, metav1.Now()
	}
}
