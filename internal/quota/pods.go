package quota

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// MayRefusePods reports whether the pods of a quota's namespace may not all fit in it. The API server does not apply such
// limits, so this errs towards true: it ignores the quota's scopes, and the defaults that a LimitRange would give a pod.
func MayRefusePods(quota *corev1.ResourceQuota, pods []*corev1.Pod) bool {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return pod.Namespace != quota.Namespace || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	for name, hard := range quota.Spec.Hard {
		var used resource.Quantity
		for _, pod := range pods {
			amount, missing := ofPod(pod, string(name))
			used.Add(amount)
			if missing {
				return true
			}
		}
		if used.Cmp(hard) > 0 {
			return true
		}
	}
	return false
}

// ofPod is what a pod uses of one resource. A quota on CPU or memory also refuses a pod that does not state its needs.
func ofPod(pod *corev1.Pod, name string) (amount resource.Quantity, missing bool) {
	if name == "pods" || name == "count/pods" {
		return *resource.NewQuantity(1, resource.DecimalSI), false
	}
	total := resourcehelpers.PodRequests
	name, isLimit := strings.CutPrefix(strings.TrimPrefix(name, "requests."), "limits.")
	if isLimit {
		total = resourcehelpers.PodLimits
	}
	amount, stated := total(pod, resourcehelpers.PodResourcesOptions{})[corev1.ResourceName(name)]
	return amount, !stated && (name == "cpu" || name == "memory")
}
