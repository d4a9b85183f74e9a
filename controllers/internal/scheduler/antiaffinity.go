package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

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
		terms = append(terms, antiAffinityTerm{term.TopologyKey, selectorOf(term.LabelSelector), namespaces, selectorOf(term.NamespaceSelector)})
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

// matches knows one label of a namespace: its name.
func (t antiAffinityTerm) matches(pod *v1.Pod) bool {
	return t.selector.Matches(labels.Set(pod.Labels)) &&
		(slices.Contains(t.namespaces, pod.Namespace) || t.namespaceSelector.Matches(labels.Set{v1.LabelMetadataName: pod.Namespace}))
}

// domains holds the values of each topology key that are closed to a pod.
type domains map[string]sets.Set[string]

// closeAround closes the domains of a node for each term that matches the pod.
func (d domains) closeAround(node *v1.Node, terms []antiAffinityTerm, pod *v1.Pod) {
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

// podAntiAffinity works both ways: the pod avoids others, and others keep it away.
func (s *scheduler) podAntiAffinity(pod *v1.Pod) filter {
	avoided, barred := domains{}, domains{}
	if terms := antiAffinityOf(pod); len(terms) > 0 {
		for _, other := range s.cluster.placed {
			avoided.closeAround(other.on.node, terms, other.pod)
		}
	}
	for _, other := range s.cluster.repelling {
		barred.closeAround(other.on.node, other.antiAffinity, pod)
	}
	return func(info *nodeInfo) *rejection {
		switch {
		case avoided.contain(info.node):
			return crowded("node(s) didn't match pod anti-affinity rules")
		case barred.contain(info.node):
			return crowded("node(s) didn't satisfy existing pods anti-affinity rules")
		}
		return nil
	}
}
