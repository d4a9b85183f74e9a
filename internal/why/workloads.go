package why

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
)

func isOwnedBy(object, owner metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(r metav1.OwnerReference) bool {
		return r.UID == owner.GetUID()
	})
}

func (e *Explainer) replicaSetsOf(workload metav1.Object) []*appsv1.ReplicaSet {
	return all(e, func(set *appsv1.ReplicaSet) bool { return isOwnedBy(set, workload) })
}

// podsOf divides a workload's pods into those that run and the others. It ignores one that has ended and is not being
// deleted.
func (e *Explainer) podsOf(workload metav1.Object) (running, unsettled []*corev1.Pod) {
	sets := e.replicaSetsOf(workload)
	for _, pod := range all[*corev1.Pod](e, nil) {
		owned := isOwnedBy(pod, workload) ||
			slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return isOwnedBy(pod, set) })
		if !owned || hasEnded(pod) && pod.DeletionTimestamp == nil {
			continue
		}
		if _, settled := e.podStatus(pod); settled {
			running = append(running, pod)
		} else {
			unsettled = append(unsettled, pod)
		}
	}
	return running, unsettled
}

func replicasOf(workload metav1.Object) int {
	var replicas *int32
	switch o := workload.(type) {
	case *appsv1.StatefulSet:
		replicas = o.Spec.Replicas
	case *appsv1.Deployment:
		replicas = o.Spec.Replicas
	case *appsv1.ReplicaSet:
		replicas = o.Spec.Replicas
	case *appsv1.DaemonSet:
		replicas = &o.Status.DesiredNumberScheduled
	}
	return int(ptr.Deref(replicas, 1))
}

func (e *Explainer) workloadStatus(workload metav1.Object) (string, bool) {
	if _, viaSets := workload.(*appsv1.Deployment); !e.includes(names.Pod, "") || viaSets && !e.includes(names.ReplicaSet, "") {
		return "is in the dump without what it owns", true
	}
	running, unsettled := e.podsOf(workload)
	text := fmt.Sprintf("has %d of %d pods running", len(running), replicasOf(workload))
	if len(unsettled) > 0 && len(running) >= replicasOf(workload) {
		text += fmt.Sprintf(", and %d more coming or going", len(unsettled))
	}
	return text, len(running) == replicasOf(workload) && len(unsettled) == 0
}

// failureOf is nil unless a Job has failed.
func failureOf(job *batchv1.Job) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Type == batchv1.JobFailed && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

func (e *Explainer) jobStatus(job *batchv1.Job) (string, bool) {
	switch running, unsettled := e.podsOf(job); {
	case job.Status.CompletionTime != nil:
		return "is complete", true
	case failureOf(job) != nil:
		return "has failed", false
	case ptr.Deref(job.Spec.Suspend, false):
		return "is suspended", true
	case !e.includes(names.Pod, ""):
		return "is in the dump without what it owns", true
	default:
		return fmt.Sprintf("is not complete, and has %d of %d pods running", len(running), max(len(running)+len(unsettled), 1)), len(running) > 0 && len(unsettled) == 0
	}
}

func (e *Explainer) unsettledWorkload(workload metav1.Object) []fact {
	if job, is := workload.(*batchv1.Job); is && failureOf(job) != nil {
		return []fact{factf("%s: %s", failureOf(job).Reason, failureOf(job).Message)}
	}
	running, unsettled := e.podsOf(workload)
	sets := e.replicaSetsOf(workload)
	for _, set := range sets {
		e.explained[set] = true
	}
	if len(unsettled) > 0 {
		causes := explainEach(unsettled, func(pod *corev1.Pod) fact { return e.explain(pod) })
		set, is := workload.(*appsv1.StatefulSet)
		if is && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement && len(running)+len(unsettled) < replicasOf(set) {
			causes = append(causes, factf("a StatefulSet makes its next pod only when those before it are ready"))
		}
		return causes
	}
	if deployment, is := workload.(*appsv1.Deployment); is && deployment.Spec.Paused && len(sets) == 0 {
		return []fact{factf("it is paused, until you resume it")}
	}
	act := e.controllerAction(workload, names.Workloads, "create or delete pods to match")
	act.warnings = []string{"FailedCreate", "FailedDelete"}
	for _, set := range sets {
		// The Warning about a pod that could not be created is recorded on the ReplicaSet.
		if replicasOf(set) > 0 {
			act.objects = slices.Insert(act.objects, 0, e.refs[set])
		}
	}
	return []fact{e.awaits(act)}
}
