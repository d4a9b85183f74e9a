package workloads

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Upstream:
//   - pkg/controller/deployment/rolling.go: rolloutRolling, reconcileNewReplicaSet, reconcileOldReplicaSets
//   - pkg/controller/deployment/recreate.go: rolloutRecreate, oldPodsRunning
//   - pkg/controller/deployment/sync.go: isScalingEvent, scale
//
// Differs on purpose: there is no proportional scaling. A change of replicas during a rollout is handled by the
// rollout.

// replicaCounts holds the sums over some ReplicaSets.
type replicaCounts struct{ wanted, existing, ready, available int32 }

func count(sets ...*appsv1.ReplicaSet) (total replicaCounts) {
	for _, set := range sets {
		if set != nil {
			total.wanted += *set.Spec.Replicas
			total.existing += set.Status.Replicas
			total.ready += set.Status.ReadyReplicas
			// Pods that a ReplicaSet is about to delete do not count as available.
			total.available += min(set.Status.AvailableReplicas, *set.Spec.Replicas)
		}
	}
	return total
}

// rolloutRolling grows the latest ReplicaSet as far as the surge allows, or else shrinks the old ones
// as far as availability does.
func (r *deploymentSync) rolloutRolling(ctx context.Context) error {
	before := count(r.latest).wanted
	room := max(r.replicas+r.surge-count(r.all()...).wanted, 0)
	err := r.setLatest(ctx, min(before+room, r.replicas))
	if err != nil || *r.latest.Spec.Replicas != before {
		return err
	}

	// Old pods that are not available go first, since that costs nothing.
	needed, latest := r.replicas-r.unavailable, count(r.latest)
	spare := count(r.old...).wanted + latest.available - needed
	if err := r.shrinkOld(ctx, spare, func(set replicaCounts) int32 { return set.wanted - set.available }); err != nil {
		return err
	}
	return r.shrinkOld(ctx, count(r.all()...).available-needed, func(set replicaCounts) int32 { return set.wanted })
}

// shrinkOld takes up to budget replicas, and from each ReplicaSet no more than its limit.
func (r *deploymentSync) shrinkOld(ctx context.Context, budget int32, limit func(replicaCounts) int32) error {
	for _, set := range r.old {
		if taken := min(budget, limit(count(set))); taken > 0 {
			if err := r.scale(ctx, set, *set.Spec.Replicas-taken); err != nil {
				return err
			}
			budget -= taken
		}
	}
	return nil
}

// rolloutRecreate starts no new pod while an old one is running or terminating.
func (r *deploymentSync) rolloutRecreate(ctx context.Context) error {
	for _, set := range r.old {
		if err := r.scale(ctx, set, 0); err != nil {
			return err
		}
	}
	for _, set := range r.old {
		pods := r.pods.indexed(byOwner, string(set.UID))
		if mayHavePods(set) || slices.ContainsFunc(pods, func(pod metav1.Object) bool { return !finished(pod.(*v1.Pod)) }) {
			return nil
		}
	}
	return r.setLatest(ctx, r.replicas)
}

func mayHavePods(set *appsv1.ReplicaSet) bool {
	return *set.Spec.Replicas > 0 || set.Status.Replicas > 0 || set.Status.ObservedGeneration < set.Generation
}

func (r *deploymentSync) active() []*appsv1.ReplicaSet {
	return slices.DeleteFunc(slices.Clone(r.all()), func(set *appsv1.ReplicaSet) bool { return *set.Spec.Replicas == 0 })
}

// isScalingEvent reports whether the number of replicas has changed outside a rollout.
func (r *deploymentSync) isScalingEvent() bool {
	active := r.active()
	return len(active) == 1 && active[0].Annotations[desiredAnnotation] != r.sizeAnnotations()[desiredAnnotation]
}

// scaleToReplicas follows the number of replicas without rolling anything out.
func (r *deploymentSync) scaleToReplicas(ctx context.Context) error {
	switch all, active := r.all(), r.active(); {
	case len(active) == 1:
		return r.scale(ctx, active[0], r.replicas)
	case len(active) == 0 && len(all) > 0:
		return r.scale(ctx, all[len(all)-1], r.replicas)
	default:
		return nil
	}
}
