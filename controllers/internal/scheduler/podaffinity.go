package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/interpodaffinity/filtering.go: satisfyPodAffinity, satisfyPodAntiAffinity,
//     satisfyExistingPodsAntiAffinity
//   - pkg/scheduler/framework/plugins/interpodaffinity/scoring.go: processExistingPod
//   - pkg/registry/core/pod/strategy.go: applyMatchLabelKeysAndMismatchLabelKeys
//
// Differs on purpose: a namespace selector sees only the label with the namespace's name. Only the pod's own preferences
// are scored, and not those of the placed pods. matchLabelKeys is applied here, and not by the API server.

type affinityTerm struct {
	topologyKey       string
	selector          labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
}

func termsOf(pod *v1.Pod, written ...v1.PodAffinityTerm) (terms []affinityTerm) {
	for _, term := range written {
		namespaces := term.Namespaces
		if len(namespaces) == 0 && term.NamespaceSelector == nil {
			namespaces = []string{pod.Namespace}
		}
		selector := withOwnLabels(selectorOf(term.LabelSelector), pod, selection.In, term.MatchLabelKeys)
		selector = withOwnLabels(selector, pod, selection.NotIn, term.MismatchLabelKeys)
		terms = append(terms, affinityTerm{term.TopologyKey, selector, namespaces, selectorOf(term.NamespaceSelector)})
	}
	return terms
}

func antiAffinityOf(pod *v1.Pod) []affinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return termsOf(pod, pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
}

func affinityOf(pod *v1.Pod) []affinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	return termsOf(pod, pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
}

func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// withOwnLabels narrows a selector by the pod's own values of some labels.
func withOwnLabels(selector labels.Selector, pod *v1.Pod, operator selection.Operator, keys []string) labels.Selector {
	for _, key := range keys {
		value, has := pod.Labels[key]
		if requirement, err := labels.NewRequirement(key, operator, []string{value}); has && err == nil {
			selector = selector.Add(*requirement)
		}
	}
	return selector
}

func (t affinityTerm) matches(pod *v1.Pod) bool {
	return t.selector.Matches(labels.Set(pod.Labels)) &&
		(slices.Contains(t.namespaces, pod.Namespace) ||
			t.namespaceSelector.Matches(labels.Set{v1.LabelMetadataName: pod.Namespace}))
}

func matchesAll(terms []affinityTerm, pod *v1.Pod) bool {
	return !slices.ContainsFunc(terms, func(term affinityTerm) bool { return !term.matches(pod) })
}

// domain is the nodes that have one value of a label.
type domain struct{ key, value string }

// domains holds a number for each domain.
type domains map[domain]int64

// count adds a weight to the node's domain for each term that matches the pod.
func (d domains) count(node *v1.Node, terms []affinityTerm, pod *v1.Pod, weight int64) {
	if node == nil {
		return
	}
	for _, term := range terms {
		if value, ok := node.Labels[term.topologyKey]; ok && term.matches(pod) {
			d[domain{term.topologyKey, value}] += weight
		}
	}
}

// sum adds up the numbers of the domains that a node is in.
func (d domains) sum(node *v1.Node) (total int64) {
	if len(d) == 0 {
		return 0
	}
	for key, value := range node.Labels {
		total += d[domain{key, value}]
	}
	return total
}

// podAffinity lets the first pod of a group that wants to be together go anywhere.
func (s *scheduler) podAffinity(pod *v1.Pod) filter {
	terms, wanted := affinityOf(pod), domains{}
	if len(terms) == 0 {
		return func(*nodeInfo) *rejection { return nil }
	}
	for _, other := range s.nodeCache.placed {
		if matchesAll(terms, other.pod) {
			wanted.count(other.on.node, terms, other.pod, 1)
		}
	}
	first := len(wanted) == 0 && matchesAll(terms, pod)
	return func(info *nodeInfo) *rejection {
		for _, term := range terms {
			if value, ok := info.node.Labels[term.topologyKey]; !ok || !first && wanted[domain{term.topologyKey, value}] == 0 {
				return &rejection{reasons: []string{"node(s) didn't match pod affinity rules"}, events: []clusterEvent{podPlaced, podRemoved}}
			}
		}
		return nil
	}
}

// podAntiAffinity checks both the pod's terms against the placed pods, and their terms against the pod.
func (s *scheduler) podAntiAffinity(pod *v1.Pod) filter {
	excludedByPod, excludedByOthers := domains{}, domains{}
	if terms := antiAffinityOf(pod); len(terms) > 0 {
		for _, other := range s.nodeCache.placed {
			excludedByPod.count(other.on.node, terms, other.pod, 1)
		}
	}
	for _, other := range s.nodeCache.withAntiAffinity {
		excludedByOthers.count(other.on.node, other.antiAffinity, pod, 1)
	}
	return func(info *nodeInfo) *rejection {
		switch {
		case excludedByPod.sum(info.node) > 0:
			return resolvable("node(s) didn't match pod anti-affinity rules")
		case excludedByOthers.sum(info.node) > 0:
			return resolvable("node(s) didn't satisfy existing pods anti-affinity rules")
		}
		return nil
	}
}

// podAffinityScores scores the domains by the placed pods that the pod would rather be with, or away from.
func (s *scheduler) podAffinityScores(pod *v1.Pod) domains {
	scores := domains{}
	add := func(sign int64, preferences []v1.WeightedPodAffinityTerm) {
		for _, preference := range preferences {
			terms := termsOf(pod, preference.PodAffinityTerm)
			for _, other := range s.nodeCache.placed {
				scores.count(other.on.node, terms, other.pod, sign*int64(preference.Weight))
			}
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		add(1, affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		add(-1, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return scores
}
