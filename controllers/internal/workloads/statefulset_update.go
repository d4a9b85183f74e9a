package workloads

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Upstream: at v1.37.
//   - pkg/controller/statefulset/stateful_set_control.go: updateStatefulSetAfterInvariantEstablished
//   - pkg/controller/statefulset/stateful_set_utils.go: getStatefulSetMaxUnavailable

// maxUnavailable rounds a percentage down, but never to zero.
func (r *statefulSetSync) maxUnavailable() (int, error) {
	rolling := r.set.Spec.UpdateStrategy.RollingUpdate
	if rolling == nil || rolling.MaxUnavailable == nil {
		return 1, nil
	}
	limit, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, r.end-r.first, false)
	return max(limit, 1), err
}

// updateWithinBudget deletes outdated pods from the highest ordinal down, until maxUnavailable pods are unavailable. An
// outdated pod that is unavailable already costs nothing, and goes first. Only a Parallel set gets here with one.
func (r *statefulSetSync) updateWithinBudget(ctx context.Context) error {
	budget, err := r.maxUnavailable()
	if err != nil {
		return err
	}
	var unavailable, available []*v1.Pod
	for ordinal := r.end - 1; ordinal >= r.first; ordinal-- {
		pod := r.byOrdinal[ordinal]
		outdated := ordinal >= r.first+r.partition() && pod != nil && !finished(pod) &&
			pod.Labels[appsv1.StatefulSetRevisionLabel] != r.update.name
		healthy := r.healthy(pod)
		if !healthy {
			budget--
		}
		if outdated && healthy {
			available = append(available, pod)
		} else if outdated {
			unavailable = append(unavailable, pod)
		}
	}
	for _, pod := range append(unavailable, available[:min(max(budget, 0), len(available))]...) {
		if err := r.deletePod(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}
