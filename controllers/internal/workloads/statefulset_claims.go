package workloads

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Upstream:
//   - pkg/controller/statefulset/stateful_pod_control.go: createPersistentVolumeClaims,
//     UpdatePodClaimForRetentionPolicy, PodClaimIsStale
//   - pkg/controller/statefulset/stateful_set_utils.go: updateStorage, updateClaimOwnerRefForSetAndPod,
//     hasStaleOwnerRef

const deleteClaims = appsv1.DeletePersistentVolumeClaimRetentionPolicyType

func claimName(template *v1.PersistentVolumeClaim, pod *v1.Pod) string {
	return template.Name + "-" + pod.Name
}

// claimOf is nil if the cache has no such claim.
func (r *statefulSetSync) claimOf(template *v1.PersistentVolumeClaim, pod *v1.Pod) *v1.PersistentVolumeClaim {
	claim, _ := r.claims.cached(pod.Namespace + "/" + claimName(template, pod)).(*v1.PersistentVolumeClaim)
	return claim
}

// addClaimVolumes lets a claim template replace a volume of the same name.
func (r *statefulSetSync) addClaimVolumes(pod *v1.Pod) {
	var volumes []v1.Volume
	for _, template := range r.set.Spec.VolumeClaimTemplates {
		volumes = append(volumes, v1.Volume{Name: template.Name, VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(&template, pod)},
		}})
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
			return volume.Name == template.Name
		})
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
}

func (r *statefulSetSync) createClaims(ctx context.Context, pod *v1.Pod) error {
	for _, template := range r.set.Spec.VolumeClaimTemplates {
		if claim := r.claimOf(&template, pod); claim != nil {
			if claim.DeletionTimestamp != nil {
				return fmt.Errorf("pvc %s is being deleted", claim.Name)
			}
			continue
		}
		claim := template.DeepCopy()
		claim.Name, claim.Namespace = claimName(&template, pod), pod.Namespace
		claim.Labels = labels.Merge(claim.Labels, r.set.Spec.Selector.MatchLabels)
		switch created, err := r.client.CoreV1().PersistentVolumeClaims(pod.Namespace).Create(ctx, claim, metav1.CreateOptions{}); {
		case err == nil:
			r.written.record(r.set, r.claims, created)
			r.recorder.Eventf(r.set, v1.EventTypeNormal, "SuccessfulCreate",
				"create Claim %s Pod %s in StatefulSet %s success", claim.Name, pod.Name, r.set.Name)
		case apierrors.IsAlreadyExists(err):
			// The existing claim may be one that is being deleted. The retry will find it in the cache.
			return err
		default:
			r.recorder.Eventf(r.set, v1.EventTypeWarning, "FailedCreate",
				"create Claim %s for Pod %s in StatefulSet %s failed error: %v", claim.Name, pod.Name, r.set.Name, err)
			return fmt.Errorf("failed to create PVC %s: %w", claim.Name, err)
		}
	}
	return nil
}

// hasStaleClaim reports whether a claim still belongs to an earlier pod of this name. The
// garbage collector is about to delete it, so a new pod must not start on it.
func (r *statefulSetSync) hasStaleClaim(pod *v1.Pod) bool {
	return r.set.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled == deleteClaims &&
		slices.ContainsFunc(r.set.Spec.VolumeClaimTemplates, func(template v1.PersistentVolumeClaim) bool {
			claim := r.claimOf(&template, pod)
			return claim != nil && hasStaleOwner(claim, r.pods, pod)
		})
}

func hasStaleOwner(claim *v1.PersistentVolumeClaim, k *kind, owner metav1.Object) bool {
	return slices.ContainsFunc(claim.OwnerReferences, func(reference metav1.OwnerReference) bool {
		return reference.Kind == k.Kind && reference.Name == owner.GetName() && reference.UID != owner.GetUID()
	})
}

// applyRetention gives a pod's claims the owner whose removal should delete them: the pod
// under whenScaled, the set under whenDeleted.
func (r *statefulSetSync) applyRetention(ctx context.Context, pod *v1.Pod, condemned bool) error {
	var wanted []metav1.OwnerReference
	switch policy := r.set.Spec.PersistentVolumeClaimRetentionPolicy; {
	case condemned && policy.WhenScaled == deleteClaims:
		wanted = r.pods.controlledBy(pod)
	case policy.WhenDeleted == deleteClaims:
		wanted = r.statefulSets.controlledBy(r.set)
	}
	for _, template := range r.set.Spec.VolumeClaimTemplates {
		claim := r.claimOf(&template, pod)
		if claim == nil || hasStaleOwner(claim, r.pods, pod) || hasStaleOwner(claim, r.statefulSets, r.set) {
			continue
		}
		owners := withoutOwners(claim, pod.UID, r.set.UID)
		if other := metav1.GetControllerOfNoCopy(claim); other == nil || other.UID == pod.UID || other.UID == r.set.UID {
			owners = append(owners, wanted...)
		} else if wanted != nil {
			r.recorder.Eventf(r.set, v1.EventTypeWarning, "ConflictingController",
				"PersistentVolumeClaim %s has a conflicting OwnerReference "+
					"that acts as a manging controller, "+ //nolint:misspell // The real Event has this typo.
					"the retention policy is ignored for this claim", claim.Name)
		}
		if equality.Semantic.DeepEqual(owners, claim.OwnerReferences) {
			continue
		}
		claim = claim.DeepCopy()
		claim.OwnerReferences = owners
		updated, err := r.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		r.written.record(r.set, r.claims, updated)
	}
	return nil
}
