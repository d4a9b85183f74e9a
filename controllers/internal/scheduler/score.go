package scheduler

import (
	"math"

	v1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/release"
)

// Upstream: with the gate StorageCapacityScoring.
//   - pkg/scheduler/framework/plugins/volumebinding/volume_binding.go: Score
//   - pkg/scheduler/framework/plugins/volumebinding/scorer.go: buildScorerFunction
//   - pkg/scheduler/apis/config/v1/defaults.go: SetDefaults_VolumeBindingArgs

// classUsage is in bytes.
type classUsage struct{ requested, capacity int64 }

// storageScores gives each node a score from 0 to 100: the share of its storage that the pod's unbound claims would
// leave free. It is nil if the release or the pod has no such scores.
func (s *scheduler) storageScores(claims *podClaims) map[*nodeInfo]int64 {
	if len(claims.delayed) == 0 || !s.process.Release().Has(release.StorageCapacityScoring) {
		return nil
	}
	candidates, scores := s.candidatesForEach(claims.delayed), map[*nodeInfo]int64{}
	for _, info := range s.nodeCache.nodes {
		if plan, reason := s.planVolumes(claims.delayed, candidates, info.node); reason == "" {
			scores[info] = meanFreeShare(s.usageOf(plan, info.node))
		}
	}
	return scores
}

// usageOf counts only the existing volumes of a plan, if it has any.
func (s *scheduler) usageOf(plan volumePlan, node *v1.Node) map[string]classUsage {
	byClass := map[string]classUsage{}
	for _, m := range plan.matches {
		class := storagehelpers.GetPersistentVolumeClass(m.volume)
		byClass[class] = classUsage{
			requested: byClass[class].requested + m.claim.Spec.Resources.Requests.Storage().Value(),
			capacity:  byClass[class].capacity + m.volume.Spec.Capacity.Storage().Value(),
		}
	}
	if len(plan.matches) > 0 {
		return byClass
	}
	for _, claim := range plan.provisions {
		class, err := s.classes.Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
		if err != nil {
			continue
		}
		if found, _ := s.findCapacity(claim, class, node); found != nil && found.Capacity != nil {
			byClass[class.Name] = classUsage{
				requested: byClass[class.Name].requested + claim.Spec.Resources.Requests.Storage().Value(),
				capacity:  found.Capacity.Value(),
			}
		}
	}
	return byClass
}

func meanFreeShare(byClass map[string]classUsage) int64 {
	if len(byClass) == 0 {
		return 0
	}
	var sum int64
	for _, usage := range byClass {
		if usage.capacity > 0 && usage.requested <= usage.capacity {
			sum += 100 - usage.requested*100/usage.capacity
		}
	}
	return int64(math.Round(float64(sum) / float64(len(byClass))))
}
