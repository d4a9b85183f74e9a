package kinds

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// These rules follow k8s.io/kubernetes/pkg/registry/core/pod/strategy.go,
// k8s.io/kubernetes/plugin/pkg/admission/defaulttolerationseconds/admission.go and
// k8s.io/kubernetes/plugin/pkg/admission/priority/admission.go. There is no ServiceAccount admission, so a pod needs no
// ServiceAccount and gets no token volume.

var podRules = rules[*corev1.Pod]{
	Traits:   Traits{ReturnDeleted: true, countsGenerations: true, recheck: []check{metadataChange, wholeObject}},
	defaults: defaultPod,
	admit: func(cluster Cluster, pod *corev1.Pod) error {
		fillZero(&pod.Spec.ServiceAccountName, "default")
		addDefaultTolerations(&pod.Spec)
		if err := resolvePriority(cluster, &pod.Spec); err != nil {
			return apierrors.NewForbidden(corev1.Resource("pods"), nameForAdmission(pod), err)
		}
		return nil
	},
	prepareCreate: func(_ Cluster, pod *corev1.Pod) {
		pod.Spec.DeprecatedServiceAccount = pod.Spec.ServiceAccountName
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qosClass(&pod.Spec)}
		if len(pod.Spec.SchedulingGates) > 0 {
			setCondition(pod, corev1.PodCondition{
				Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
				Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
			})
		}
	},
	validate: validatePod,
	validateCreate: func(pod *corev1.Pod) field.ErrorList {
		var p problems
		if len(pod.Spec.EphemeralContainers) > 0 {
			p.forbidden(specPath.Child("ephemeralContainers"), "cannot be set on create; use the ephemeralcontainers updates instead")
		}
		if pod.Spec.NodeName != "" && len(pod.Spec.SchedulingGates) > 0 {
			p.forbidden(specPath.Child("nodeName"), "cannot be set until all schedulingGates have been cleared")
		}
		return p.list
	},
	// Admission adds its defaults to an update too, so that the original manifest can be sent again.
	prepareUpdate: func(_ Cluster, pod, old *corev1.Pod) {
		addDefaultTolerations(&pod.Spec)
		fillZero(&pod.Spec.Priority, old.Spec.Priority)
		fillZero(&pod.Spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
	},
	validateUpdate: validatePodUpdate,
	prepareStatus: func(_ Cluster, pod, old *corev1.Pod) {
		pod.OwnerReferences, pod.DeletionTimestamp = old.OwnerReferences, old.DeletionTimestamp
		fillZero(&pod.Status.QOSClass, old.Status.QOSClass)
	},
	validateStatus: func(_ Cluster, pod, old *corev1.Pod) field.ErrorList {
		var p problems
		p.immutable(statusPath.Child("qosClass"), pod.Status.QOSClass, old.Status.QOSClass)
		return p.list
	},
	fields: func(pod *corev1.Pod) fields.Set {
		return fields.Set{
			"spec.nodeName": pod.Spec.NodeName, "spec.restartPolicy": string(pod.Spec.RestartPolicy),
			"spec.schedulerName": pod.Spec.SchedulerName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
			"spec.hostNetwork": strconv.FormatBool(pod.Spec.HostNetwork), "status.phase": string(pod.Status.Phase),
			"status.podIP": pod.Status.PodIP, "status.nominatedNodeName": pod.Status.NominatedNodeName,
		}
	},
}

// addDefaultTolerations is the DefaultTolerationSeconds plugin.
func addDefaultTolerations(spec *corev1.PodSpec) {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}) {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
			})
		}
	}
}

// systemPriorities are the classes that every cluster has.
var systemPriorities = map[string]int32{"system-cluster-critical": 2000000000, "system-node-critical": 2000001000}

// resolvePriority is the Priority plugin.
func resolvePriority(cluster Cluster, spec *corev1.PodSpec) error {
	class := &schedulingv1.PriorityClass{}
	if value, ok := systemPriorities[spec.PriorityClassName]; ok {
		class.Value = value
	} else if spec.PriorityClassName != "" {
		class, ok = cluster.Get(priorityClasses, spec.PriorityClassName).(*schedulingv1.PriorityClass)
		if !ok {
			return fmt.Errorf("no PriorityClass with name %v was found", spec.PriorityClassName)
		}
	} else {
		for _, object := range cluster.List(priorityClasses) {
			if other := object.(*schedulingv1.PriorityClass); other.GlobalDefault &&
				(!class.GlobalDefault || other.Value < class.Value) {
				class, spec.PriorityClassName = other, other.Name
			}
		}
	}
	if spec.Priority != nil && *spec.Priority != class.Value {
		return fmt.Errorf("the integer value of priority (%d) must not be provided in pod spec; "+
			"priority admission controller computed %d from the given PriorityClass name", *spec.Priority, class.Value)
	}
	policy := ptr.Deref(class.PreemptionPolicy, corev1.PreemptLowerPriority)
	if spec.PreemptionPolicy != nil && *spec.PreemptionPolicy != policy {
		return fmt.Errorf("the string value of PreemptionPolicy (%s) must not be provided in pod spec; "+
			"priority admission controller computed %s from the given PriorityClass name", *spec.PreemptionPolicy, policy)
	}
	spec.Priority, spec.PreemptionPolicy = new(class.Value), &policy
	return nil
}

func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	asks, guaranteed := false, true
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := container.Resources.Requests[name], container.Resources.Limits[name]
			asks = asks || request.Sign() > 0 || limit.Sign() > 0
			guaranteed = guaranteed && limit.Sign() > 0 && request.Cmp(limit) == 0
		}
	}
	switch {
	case !asks:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	default:
		return corev1.PodQOSBurstable
	}
}

// GracePeriod returns how many seconds a pod gets to stop. It is zero if the pod is unscheduled or has ended.
func GracePeriod(pod *corev1.Pod, requested *int64) int64 {
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return 0
	}
	return ptr.Deref(requested, *pod.Spec.TerminationGracePeriodSeconds)
}

// ValidateBinding checks the body of a request to pods/binding.
func ValidateBinding(binding *corev1.Binding) field.ErrorList {
	var p problems
	if kind := binding.Target.Kind; kind != "" {
		oneOf(&p, field.NewPath("target", "kind"), kind, "Node", "<empty>")
	}
	p.present(field.NewPath("target", "name"), binding.Target.Name)
	return p.list
}

// Bind assigns a pod to the binding's node, or says why it cannot be.
func Bind(pod *corev1.Pod, binding *corev1.Binding) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %v is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %v has non-empty .spec.schedulingGates", pod.Name)
	}
	pod.Spec.NodeName = binding.Target.Name
	for key, value := range binding.Annotations {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
	setCondition(pod, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	return nil
}

// MarkEvicted records why a pod is about to be deleted.
func MarkEvicted(pod *corev1.Pod) {
	setCondition(pod, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI",
		Message: "Eviction API: evicting",
	})
}

func setCondition(pod *corev1.Pod, condition corev1.PodCondition) {
	condition.LastTransitionTime = metav1.Now()
	for i, old := range pod.Status.Conditions {
		if old.Type == condition.Type {
			if old.Status == condition.Status {
				condition.LastTransitionTime = old.LastTransitionTime
			}
			pod.Status.Conditions[i] = condition
			return
		}
	}
	pod.Status.Conditions = append(pod.Status.Conditions, condition)
}
