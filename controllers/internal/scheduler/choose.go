package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/scheduler/schedule_one.go: schedulePod, findNodesThatFitPod, prioritizeNodes
//   - pkg/scheduler/apis/config/v1/default_plugins.go: getDefaultPlugins
//   - pkg/scheduler/framework/types.go: Error
//
// Differs on purpose: scoring is fixed, so that runs repeat; see ranked. There is no filter for host ports.

// A filter gives nil for a node that fits.
type filter func(*nodeInfo) *rejection

// rejection is why one node does not fit.
type rejection struct {
	reasons []string
	// resolvable says that the node might fit if pods were removed from it. Upstream's status for this is
	// Unschedulable, as opposed to UnschedulableAndUnresolvable.
	resolvable bool
	// events are the changes that might make the node fit, other than changes of nodes and of the pod's claims.
	events []clusterEvent
}

func reject(reason string) *rejection { return &rejection{reasons: []string{reason}} }

func resolvable(reason string, events ...clusterEvent) *rejection {
	return &rejection{reasons: []string{reason}, resolvable: true, events: append(events, podRemoved)}
}

// fitError is why no node fits.
type fitError struct {
	message string
	events  []clusterEvent
}

// scheduleResult is a node, and how the pod's unbound claims get their volumes there.
type scheduleResult struct {
	node string
	volumePlan
}

// schedulePod finds the best node that fits. Scores do not depend on the filters, so it tries the nodes from best to
// worst and stops at the first that fits.
func (s *scheduler) schedulePod(pod *v1.Pod) (*scheduleResult, *fitError, error) {
	total := len(s.nodeCache.nodes)
	if total == 0 {
		return nil, &fitError{"no nodes available to schedule pods", []clusterEvent{nodesChanged}}, nil
	}
	claims, err := s.claimsOf(pod)
	if err != nil {
		// The stray "not found" is real. It comes from the PostFilter of DynamicResources,
		// which misses its state when an earlier plugin has ended PreFilter.
		message := fmt.Sprintf("0/%d nodes are available: %v. not found", total, err)
		return nil, &fitError{message, append(s.claimEvents(pod), classChanged)}, nil
	}
	nodes, err := s.ranked(pod, s.storageScores(claims))
	if err != nil {
		return nil, nil, err
	}

	var plan volumePlan
	filters := []filter{
		namedNodes(pod),
		s.nodeUnschedulable(pod),
		s.taintToleration(pod),
		nodeAffinity(pod),
		nodeResourcesFit(pod),
		s.volumeRestrictions(claims),
		s.nodeVolumeLimits(pod),
		s.volumeBinding(claims, &plan),
		volumeZone(claims),
		s.topologySpread(pod),
		s.podAffinity(pod),
		s.podAntiAffinity(pod),
	}
	var rejections []*rejection
	for _, info := range nodes {
		rejected := firstRejection(filters, info)
		if rejected == nil {
			return &scheduleResult{info.node.Name, plan}, nil, nil
		}
		rejections = append(rejections, rejected)
	}

	events := append(s.claimEvents(pod), nodesChanged)
	for _, rejected := range rejections {
		events = append(events, rejected.events...)
	}
	slices.Sort(events)
	return nil, &fitError{fitErrorMessage(pod, rejections), slices.Compact(events)}, nil
}

func firstRejection(filters []filter, info *nodeInfo) *rejection {
	for _, filter := range filters {
		if rejected := filter(info); rejected != nil {
			return rejected
		}
	}
	return nil
}

// ranked orders the nodes by what upstream weighs above a node's load: preferred node affinity, preferred pod affinity and
// soft topology spread. Ties go by storage scores, then by fewest pods, then by name.
func (s *scheduler) ranked(pod *v1.Pod, storage map[*nodeInfo]int64) ([]*nodeInfo, error) {
	preference := map[*nodeInfo]int64{}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		terms, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		if err != nil {
			return nil, fmt.Errorf(`running PreScore plugin "NodeAffinity": %w`, err)
		}
		for _, info := range s.nodeCache.nodes {
			preference[info] = terms.Score(info.node)
		}
	}
	nodes, podAffinity, spread := slices.Clone(s.nodeCache.nodes), s.podAffinityScores(pod), s.softSpreadCounts(pod)
	slices.SortStableFunc(nodes, func(a, b *nodeInfo) int {
		return cmp.Or(cmp.Compare(preference[b], preference[a]), cmp.Compare(podAffinity.sum(b.node), podAffinity.sum(a.node)),
			cmp.Compare(spread.sum(a.node), spread.sum(b.node)), cmp.Compare(storage[b], storage[a]), cmp.Compare(len(a.pods), len(b.pods)))
	})
	return nodes, nil
}

// fitErrorMessage gives the message of the real scheduler for a cluster in which all pods have the same priority.
func fitErrorMessage(pod *v1.Pod, rejections []*rejection) string {
	reasons, preemptionReasons := map[string]int{}, map[string]int{}
	for _, rejected := range rejections {
		for _, reason := range rejected.reasons {
			reasons[reason]++
		}
		if rejected.resolvable {
			preemptionReasons["No preemption victims found for incoming pod"]++
		} else {
			preemptionReasons["Preemption is not helpful for scheduling"]++
		}
	}
	preemption := histogram(len(rejections), preemptionReasons)
	if ptr.Deref(pod.Spec.PreemptionPolicy, "") == v1.PreemptNever {
		preemption = "not eligible due to preemptionPolicy=Never."
	}
	return histogram(len(rejections), reasons) + " no new claims to deallocate, preemption: " + preemption
}

func histogram(nodes int, counts map[string]int) string {
	var parts []string
	for reason, count := range counts {
		parts = append(parts, fmt.Sprint(count, " ", reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, strings.Join(parts, ", "))
}
