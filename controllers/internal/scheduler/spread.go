package scheduler

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/podtopologyspread/filtering.go: calPreFilterState, Filter, minMatchNum
//   - pkg/scheduler/framework/plugins/podtopologyspread/common.go: countPodsMatchSelector, matchNodeInclusionPolicies
//   - pkg/scheduler/framework/plugins/podtopologyspread/scoring.go: Score
//
// Differs on purpose: there are no default constraints, and all of a pod's soft constraints weigh the same.

const spreadMismatch = "node(s) didn't match pod topology spread constraints"

// spread is one constraint, with the number of matching pods in each of its domains.
type spread struct {
	v1.TopologySpreadConstraint
	selector labels.Selector
	pods     map[string]int
}

// spreadsOf counts the pods for those constraints that are hard, or for those that are soft. The count ignores where
// the pod's volumes are, so a domain that they cannot reach still counts as one that needs pods.
func (s *scheduler) spreadsOf(pod *v1.Pod, action v1.UnsatisfiableConstraintAction) (spreads []spread) {
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == action {
			selector := withOwnLabels(selectorOf(constraint.LabelSelector), pod, selection.In, constraint.MatchLabelKeys)
			spreads = append(spreads, spread{constraint, selector, map[string]int{}})
		}
	}
	if len(spreads) == 0 {
		return nil
	}
	affinity, taints := nodeAffinity(pod), s.taintToleration(pod)
	for _, info := range s.nodeCache.nodes {
		if lacksKey(info.node, spreads) {
			continue
		}
		for _, each := range spreads {
			if ptr.Deref(each.NodeAffinityPolicy, v1.NodeInclusionPolicyHonor) == v1.NodeInclusionPolicyHonor && affinity(info) != nil ||
				ptr.Deref(each.NodeTaintsPolicy, v1.NodeInclusionPolicyIgnore) == v1.NodeInclusionPolicyHonor && taints(info) != nil {
				continue
			}
			each.pods[info.node.Labels[each.TopologyKey]] += each.countOn(info, pod.Namespace)
		}
	}
	return spreads
}

func lacksKey(node *v1.Node, spreads []spread) bool {
	return slices.ContainsFunc(spreads, func(each spread) bool { return !labels.Set(node.Labels).Has(each.TopologyKey) })
}

func (s spread) countOn(info *nodeInfo, namespace string) (count int) {
	if s.selector.Empty() {
		return 0
	}
	for _, other := range info.pods {
		if other.pod.DeletionTimestamp == nil && other.pod.Namespace == namespace && s.selector.Matches(labels.Set(other.pod.Labels)) {
			count++
		}
	}
	return count
}

// fewest is the count of the emptiest domain. While there are fewer domains than minDomains, the missing ones are empty.
func (s spread) fewest() int {
	if len(s.pods) < int(max(ptr.Deref(s.MinDomains, 1), 1)) {
		return 0
	}
	return slices.Min(slices.Collect(maps.Values(s.pods)))
}

func (s *scheduler) topologySpread(pod *v1.Pod) filter {
	spreads := s.spreadsOf(pod, v1.DoNotSchedule)
	return func(info *nodeInfo) *rejection {
		for _, each := range spreads {
			value, ok := info.node.Labels[each.TopologyKey]
			if !ok {
				return reject(spreadMismatch + " (missing required label)")
			}
			skew := each.pods[value] - each.fewest()
			if each.selector.Matches(labels.Set(pod.Labels)) {
				skew++
			}
			if skew > int(each.MaxSkew) {
				return resolvable(spreadMismatch, podPlaced)
			}
		}
		return nil
	}
}

// softSpreadCounts counts, for the pod's soft constraints, the matching pods in each domain.
func (s *scheduler) softSpreadCounts(pod *v1.Pod) domains {
	counts := domains{}
	for _, each := range s.spreadsOf(pod, v1.ScheduleAnyway) {
		for value, pods := range each.pods {
			counts[domain{each.TopologyKey, value}] += int64(pods)
		}
	}
	return counts
}
