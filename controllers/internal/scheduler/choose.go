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

// A filter gives nil for a node that fits.
type filter func(*nodeInfo) *rejection

// rejection is why one node does not fit.
type rejection struct {
	reasons []string
	// crowded says that the node might fit with fewer pods on it.
	crowded bool
	// topics are the changes, other than to nodes and the pod's claims, that might help.
	topics []topic
}

func reject(reason string) *rejection { return &rejection{reasons: []string{reason}} }

func crowded(reason string, topics ...topic) *rejection {
	return &rejection{reasons: []string{reason}, crowded: true, topics: append(topics, podLeft)}
}

// unfit is why no node fits.
type unfit struct {
	message string
	topics  []topic
}

// choice is a node, and how the pod's unbound claims get their volumes there.
type choice struct {
	node string
	volumePlan
}

// choose finds the best node that fits. As scores do not depend on the filters, it tries the
// nodes from best to worst and stops at the first.
func (s *scheduler) choose(pod *v1.Pod) (*choice, *unfit, error) {
	total := len(s.cluster.nodes)
	if total == 0 {
		return nil, &unfit{"no nodes available to schedule pods", []topic{nodesChanged}}, nil
	}
	claims, err := s.claimsOf(pod)
	if err != nil {
		// The stray "not found" is real. It comes from the PostFilter of DynamicResources,
		// which misses its state when an earlier plugin has ended PreFilter.
		message := fmt.Sprintf("0/%d nodes are available: %v. not found", total, err)
		return nil, &unfit{message, append(s.claimTopics(pod), classChanged)}, nil
	}
	nodes, err := s.ranked(pod)
	if err != nil {
		return nil, nil, err
	}

	var plan volumePlan
	filters := []filter{
		s.nodeUnschedulable(pod),
		s.taintToleration(pod),
		nodeAffinity(pod),
		nodeResourcesFit(pod),
		s.volumeRestrictions(claims),
		s.nodeVolumeLimits(pod),
		s.volumeBinding(claims, &plan),
		volumeZone(claims),
		s.podAntiAffinity(pod),
	}
	var rejections []*rejection
	for _, info := range nodes {
		rejected := firstRejection(filters, info)
		if rejected == nil {
			return &choice{info.node.Name, plan}, nil, nil
		}
		rejections = append(rejections, rejected)
	}

	topics := append(s.claimTopics(pod), nodesChanged)
	for _, rejected := range rejections {
		topics = append(topics, rejected.topics...)
	}
	slices.Sort(topics)
	return nil, &unfit{explain(pod, rejections), slices.Compact(topics)}, nil
}

func firstRejection(filters []filter, info *nodeInfo) *rejection {
	for _, filter := range filters {
		if rejected := filter(info); rejected != nil {
			return rejected
		}
	}
	return nil
}

// ranked orders the nodes by preferred node affinity, which upstream weighs above a node's
// load, then by fewest pods, then by name.
func (s *scheduler) ranked(pod *v1.Pod) ([]*nodeInfo, error) {
	preference := map[*nodeInfo]int64{}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		terms, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		if err != nil {
			return nil, fmt.Errorf(`running PreScore plugin "NodeAffinity": %w`, err)
		}
		for _, info := range s.cluster.nodes {
			preference[info] = terms.Score(info.node)
		}
	}
	nodes := slices.Clone(s.cluster.nodes)
	slices.SortStableFunc(nodes, func(a, b *nodeInfo) int {
		return cmp.Or(cmp.Compare(preference[b], preference[a]), cmp.Compare(len(a.pods), len(b.pods)))
	})
	return nodes, nil
}

// explain words the rejections as the real scheduler does when all pods have one priority.
func explain(pod *v1.Pod, rejections []*rejection) string {
	reasons, outlooks := map[string]int{}, map[string]int{}
	for _, rejected := range rejections {
		for _, reason := range rejected.reasons {
			reasons[reason]++
		}
		if rejected.crowded {
			outlooks["No preemption victims found for incoming pod"]++
		} else {
			outlooks["Preemption is not helpful for scheduling"]++
		}
	}
	preemption := histogram(len(rejections), outlooks)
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
