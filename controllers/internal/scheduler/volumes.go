package scheduler

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/volumebinding/binder.go: FindPodVolumes, checkBoundClaims, findMatchingVolumes,
//     checkVolumeProvisions
//   - pkg/scheduler/framework/plugins/volumerestrictions/volume_restrictions.go: satisfyReadWriteOncePod
//   - pkg/scheduler/framework/plugins/volumezone/volume_zone.go: Filter
//
// Differs on purpose: in-tree volumes are not simulated, so there is no check for conflicting in-tree disks, and no
// translation of their node affinity.

const (
	noVolumeToBind   = "node(s) didn't find available persistent volumes to bind"
	notEnoughStorage = "node(s) did not have enough free storage"
)

// volumePlan says how a pod's delayed claims get their volumes on one node.
type volumePlan struct {
	matches    []match
	provisions []*v1.PersistentVolumeClaim
}

type match struct {
	claim  *v1.PersistentVolumeClaim
	volume *v1.PersistentVolume
}

func classOfVolume(object any) ([]string, error) {
	return []string{storagehelpers.GetPersistentVolumeClass(object.(*v1.PersistentVolume))}, nil
}

// volumeRestrictions rejects every node while any pod has one of the ReadWriteOncePod claims.
func (s *scheduler) volumeRestrictions(claims *podClaims) filter {
	taken := slices.ContainsFunc(claims.named, func(claim *v1.PersistentVolumeClaim) bool {
		return slices.Contains(claim.Spec.AccessModes, v1.ReadWriteOncePod) &&
			s.nodeCache.claimUsers[objectKey(claim.Namespace, claim.Name)] > 0
	})
	return func(*nodeInfo) *rejection {
		if taken {
			return resolvable("node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode " +
				"already in-use by another pod")
		}
		return nil
	}
}

// volumeBinding stores in plan what it found for the last node that it filtered, which is the chosen node if there is
// one.
func (s *scheduler) volumeBinding(claims *podClaims, plan *volumePlan) filter {
	candidates := s.candidatesForEach(claims.delayed)
	return func(info *nodeInfo) *rejection {
		var rejected rejection
		for _, volume := range claims.bound {
			if volume == nil {
				rejected.reasons = []string{"node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"}
				break
			}
			if storagehelpers.CheckNodeAffinity(volume, info.node.Labels) != nil {
				rejected.reasons = []string{"node(s) didn't match PersistentVolume's node affinity"}
				break
			}
		}
		var reason string
		*plan, reason = s.planVolumes(claims.delayed, candidates, info.node)
		if reason != "" {
			rejected.reasons = append(rejected.reasons, reason)
			rejected.events = []clusterEvent{volumeFreed, classChanged, capacityGrew}
		}
		if rejected.reasons == nil {
			return nil
		}
		return &rejected
	}
}

func (s *scheduler) candidatesForEach(claims []*v1.PersistentVolumeClaim) [][]*v1.PersistentVolume {
	candidates := make([][]*v1.PersistentVolume, len(claims))
	for i, claim := range claims {
		candidates[i] = s.candidatesFor(claim)
	}
	return candidates
}

// candidatesFor lists the volumes of the claim's class that no other claim has or is about to get.
func (s *scheduler) candidatesFor(claim *v1.PersistentVolumeClaim) []*v1.PersistentVolume {
	objects, err := s.volumeIndex.ByIndex(volumesByClass, storagehelpers.GetPersistentVolumeClaimClass(claim))
	utilruntime.Must(err)
	var volumes []*v1.PersistentVolume
	for _, object := range objects {
		volume := s.assumedVolumes.latest(object.(*v1.PersistentVolume))
		if volume.Spec.ClaimRef == nil || storagehelpers.IsVolumeBoundToClaim(volume, claim) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// planVolumes gives each claim the smallest volume that fits, and plans to provision the rest. If that is impossible
// on this node, it gives the reason. A claim that already has a selected node must be provisioned, and on that node.
func (s *scheduler) planVolumes(
	claims []*v1.PersistentVolumeClaim, candidates [][]*v1.PersistentVolume, node *v1.Node,
) (plan volumePlan, reason string) {
	var alreadySelected, unmatched []*v1.PersistentVolumeClaim
	chosen := map[string]*v1.PersistentVolume{}
	for i, claim := range claims {
		if selected, ok := claim.Annotations[storagehelpers.AnnSelectedNode]; ok {
			if selected != node.Name {
				return plan, noVolumeToBind
			}
			alreadySelected = append(alreadySelected, claim)
			continue
		}
		// The only error is a selector that the API server would have refused.
		if volume, _ := storagehelpers.FindMatchingVolume(claim, candidates[i], node, chosen, true, true); volume != nil {
			chosen[volume.Name] = volume
			plan.matches = append(plan.matches, match{claim, volume})
		} else {
			unmatched = append(unmatched, claim)
		}
	}
	plan.provisions = slices.Concat(alreadySelected, unmatched)
	for _, claim := range plan.provisions {
		class, err := s.classes.Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
		if err != nil || !canProvision(class, node) {
			return plan, noVolumeToBind
		}
		if _, enough := s.findCapacity(claim, class, node); !enough {
			return plan, notEnoughStorage
		}
	}
	return plan, ""
}

func canProvision(class *storagev1.StorageClass, node *v1.Node) bool {
	if class.Provisioner == storagehelpers.NotSupportedProvisioner {
		return false
	}
	return len(class.AllowedTopologies) == 0 ||
		slices.ContainsFunc(class.AllowedTopologies, func(term v1.TopologySelectorTerm) bool {
			for _, expression := range term.MatchLabelExpressions {
				if value, ok := node.Labels[expression.Key]; !ok || !slices.Contains(expression.Values, value) {
					return false
				}
			}
			return len(term.MatchLabelExpressions) > 0
		})
}

// zoneLabels are the labels that VolumeZone compares, each with its present-day name.
var zoneLabels = []struct{ key, current string }{
	{v1.LabelFailureDomainBetaZone, v1.LabelTopologyZone},
	{v1.LabelFailureDomainBetaRegion, v1.LabelTopologyRegion},
	{v1.LabelTopologyZone, v1.LabelTopologyZone},
	{v1.LabelTopologyRegion, v1.LabelTopologyRegion},
}

// volumeZone honours the labels that placed volumes before they had node affinity. A node
// with no such label at all is taken to be in a cluster of one zone.
func volumeZone(claims *podClaims) filter {
	return func(info *nodeInfo) *rejection {
		labelled, conflict := false, false
		for _, label := range zoneLabels {
			value, ok := info.node.Labels[label.key]
			if !ok {
				value, ok = info.node.Labels[label.current]
			}
			labelled = labelled || ok
			for _, volume := range claims.zoned {
				if zones := volume.Labels[label.key]; zones != "" && !slices.Contains(strings.Split(zones, "__"), value) {
					conflict = true
				}
			}
		}
		if labelled && conflict {
			return reject("node(s) had no available volume zone")
		}
		return nil
	}
}
