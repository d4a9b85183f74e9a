package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Upstream:
//   - pkg/scheduler/framework/plugins/interpodaffinity/filtering.go: satisfyPodAntiAffinity,
//     satisfyExistingPodsAntiAffinity
//
// Differs on purpose: only required anti-affinity is modelled, and a namespace selector sees only the label with the
// namespace's name.

type antiAffinityTerm struct {
	topologyKey       string
	selector          labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
}

func antiAffinityOf(pod *v1.Pod) []antiAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	var terms []antiAffinityTerm
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		namespaces := term.Namespaces
		if len(namespaces) == 0 && term.NamespaceSelector == nil {
			namespaces = []string{pod.Namespace}
		}
		terms = append(terms, antiAffinityTerm{term.TopologyKey, selectorOf(term.LabelSelector), namespaces,
			selectorOf(term.NamespaceSelector)})
	}
	return terms
}

func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func (t antiAffinityTerm) matches(pod *v1.Pod) bool {
	return t.selector.Matches(labels.Set(pod.Labels)) &&
		(slices.Contains(t.namespaces, pod.Namespace) ||
			t.namespaceSelector.Matches(labels.Set{v1.LabelMetadataName: pod.Namespace}))
}

// domains holds, for each topology key, the values that a pod must avoid.
type domains map[string]sets.Set[string]

// exclude adds the node's topology domain for each term that matches the pod.
func (d domains) exclude(node *v1.Node, terms []antiAffinityTerm, pod *v1.Pod) {
	if node == nil {
		return
	}
	for _, term := range terms {
		if value, ok := node.Labels[term.topologyKey]; ok && term.matches(pod) {
			if d[term.topologyKey] == nil {
				d[term.topologyKey] = sets.New[string]()
			}
			d[term.topologyKey].Insert(value)
		}
	}
}

func (d domains) contain(node *v1.Node) bool {
	for key, values := range d {
		if value, ok := node.Labels[key]; ok && values.Has(value) {
			return true
		}
	}
	return false
}

// podAntiAffinity checks both the pod's terms against the placed pods, and their terms against the pod.
func (s *scheduler) podAntiAffinity(pod *v1.Pod) filter {
	excludedByPod, excludedByOthers := domains{}, domains{}
	if terms := antiAffinityOf(pod); len(terms) > 0 {
		for _, other := range s.nodeCache.placed {
			excludedByPod.exclude(other.on.node, terms, other.pod)
		}
	}
	for _, other := range s.nodeCache.withAntiAffinity {
		excludedByOthers.exclude(other.on.node, other.antiAffinity, pod)
	}
	return func(info *nodeInfo) *rejection {
		switch {
		case excludedByPod.contain(info.node):
			return resolvable("node(s) didn't match pod anti-affinity rules")
		case excludedByOthers.contain(info.node):
			return resolvable("node(s) didn't satisfy existing pods anti-affinity rules")
		}
		return nil
	}
}
