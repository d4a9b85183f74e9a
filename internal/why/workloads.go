package why

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func isOwnedBy(object, owner metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
}

func (e *Explainer) replicaSetsOf(workload metav1.Object) []*appsv1.ReplicaSet {
	return all(e, func(set *appsv1.ReplicaSet) bool { return isOwnedBy(set, workload) })
}

// podsOf sorts a workload's pods. One that has ended and is not being deleted counts for nothing.
func (e *Explainer) podsOf(workload metav1.Object) (running, unsettled []*corev1.Pod) {
	sets := e.replicaSetsOf(workload)
	for _, pod := range all[*corev1.Pod](e, nil) {
		owned := isOwnedBy(pod, workload) || slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return isOwnedBy(pod, set) })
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
	}
	return int(ptr.Deref(replicas, 1))
}

func (e *Explainer) workloadStatus(workload metav1.Object) (string, bool) {
	if _, viaSets := workload.(*appsv1.Deployment); !e.sees("pod", "") || viaSets && !e.sees("replicaset", "") {
		return "is in the dump without what it owns", true
	}
	running, unsettled := e.podsOf(workload)
	text := fmt.Sprintf("has %d of %d pods running", len(running), replicasOf(workload))
	if len(unsettled) > 0 && len(running) >= replicasOf(workload) {
		text += fmt.Sprintf(", and %d more coming or going", len(unsettled))
	}
	return text, len(running) == replicasOf(workload) && len(unsettled) == 0
}

func (e *Explainer) unsettledWorkload(workload metav1.Object) []link {
	running, unsettled := e.podsOf(workload)
	sets := e.replicaSetsOf(workload)
	for _, set := range sets {
		e.told[set] = true
	}
	if len(unsettled) > 0 {
		causes := each(unsettled, func(pod *corev1.Pod) link { return e.explain(pod) })
		set, is := workload.(*appsv1.StatefulSet)
		if is && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement && len(running)+len(unsettled) < replicasOf(set) {
			causes = append(causes, say("a StatefulSet makes its next pod only when those before it are ready"))
		}
		return causes
	}
	if deployment, is := workload.(*appsv1.Deployment); is && deployment.Spec.Paused && len(sets) == 0 {
		return []link{say("it is paused, until you resume it")}
	}
	m := e.moveOn(workload, "workloads", "create or delete pods to match")
	m.warnings = []string{"FailedCreate", "FailedDelete"}
	for _, set := range sets {
		// It is the ReplicaSet that hears why a pod was refused.
		if replicasOf(set) > 0 {
			m.objects = slices.Insert(m.objects, 0, e.refs[set])
		}
	}
	return []link{e.awaits(m)}
}
