package scheduler

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/volumebinding/volume_binding.go: PreFilter, podHasPVCs
//   - pkg/scheduler/framework/plugins/volumebinding/binder.go: GetPodVolumeClaims, isPVCFullyBound
//   - pkg/scheduler/framework/plugins/volumerestrictions/volume_restrictions.go: PreFilter
//   - pkg/scheduler/framework/plugins/volumezone/volume_zone.go: getPVbyPod

// podClaims is what the volume plugins learn about a pod in PreFilter, once for all nodes.
type podClaims struct {
	// named are the claims that the pod names, as opposed to its generic ephemeral ones.
	named []*v1.PersistentVolumeClaim
	// bound has the volume of each bound claim, or nil where that volume is missing.
	bound []*v1.PersistentVolume
	// zoned are the volumes of named claims, the only ones that VolumeZone looks at.
	zoned []*v1.PersistentVolume
	// delayed are the unbound claims that wait for their first consumer, smallest first.
	delayed []*v1.PersistentVolumeClaim
}

// claimName is empty for a volume that has no claim.
func claimName(pod *v1.Pod, volume *v1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, volume)
	}
	return ""
}

// fullyBound looks at the claim's volumeName and bind-completed annotation, not at its phase.
func fullyBound(claim *v1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnBindCompleted)
}

// claimsOf runs the volume plugins' PreFilter. An error is the reason why the pod can run on no node at all.
func (s *scheduler) claimsOf(pod *v1.Pod) (*podClaims, error) {
	claims := &podClaims{}
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			claim, err := s.claims.PersistentVolumeClaims(pod.Namespace).Get(source.ClaimName)
			if err != nil {
				return nil, err
			}
			claims.named = append(claims.named, claim)
		}
	}
	all, err := s.usableClaims(pod)
	if err != nil {
		return nil, err
	}
	for _, claim := range all {
		if fullyBound(claim) {
			volume, _ := s.volumes.Get(claim.Spec.VolumeName)
			claims.bound = append(claims.bound, volume)
			continue
		}
		delayed, err := storagehelpers.IsDelayBindingMode(claim, s.classes)
		if err != nil {
			return nil, err
		}
		// A claim that names its volume is bound by the PV controller, whatever its class's binding mode.
		if !delayed || claim.Spec.VolumeName != "" {
			return nil, errors.New("pod has unbound immediate PersistentVolumeClaims")
		}
		claims.delayed = append(claims.delayed, claim)
	}
	slices.SortStableFunc(claims.delayed, func(a, b *v1.PersistentVolumeClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	for _, claim := range claims.named {
		if claim.Spec.VolumeName != "" {
			volume, err := s.volumes.Get(claim.Spec.VolumeName)
			if err != nil {
				return nil, err
			}
			claims.zoned = append(claims.zoned, volume)
		}
	}
	return claims, nil
}

// usableClaims gives each of the pod's claims once, with what has been assumed about it.
func (s *scheduler) usableClaims(pod *v1.Pod) ([]*v1.PersistentVolumeClaim, error) {
	var claims []*v1.PersistentVolumeClaim
	for _, volume := range pod.Spec.Volumes {
		name := claimName(pod, &volume)
		if name == "" {
			continue
		}
		claim, err := s.claims.PersistentVolumeClaims(pod.Namespace).Get(name)
		switch {
		case err != nil && volume.Ephemeral != nil:
			return nil, fmt.Errorf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", name)
		case err != nil:
			return nil, err
		case claim.Status.Phase == v1.ClaimLost:
			return nil, fmt.Errorf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", name,
				claim.Spec.VolumeName)
		case claim.DeletionTimestamp != nil:
			return nil, fmt.Errorf("persistentvolumeclaim %q is being deleted", name)
		case volume.Ephemeral != nil:
			if err := ephemeral.VolumeIsForPod(pod, claim); err != nil {
				return nil, err
			}
		}
		claim = s.assumedClaims.latest(claim)
		if !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// claimEvents gives the events for changes of the pod's claims, and of the volumes that they name.
func (s *scheduler) claimEvents(pod *v1.Pod) []clusterEvent {
	var events []clusterEvent
	for _, volume := range pod.Spec.Volumes {
		name := claimName(pod, &volume)
		if name == "" {
			continue
		}
		events = append(events, claimEvent(pod.Namespace, name))
		if claim, err := s.claims.PersistentVolumeClaims(pod.Namespace).Get(name); err == nil && claim.Spec.VolumeName != "" {
			events = append(events, volumeEvent(claim.Spec.VolumeName))
		}
	}
	return events
}
