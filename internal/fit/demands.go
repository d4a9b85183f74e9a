package fit

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"
)

// mostPreferredNodes bounds the nodes that are added for pods which would only rather be apart.
const mostPreferredNodes = 10

func isZoneKey(key string) bool {
	return strings.HasSuffix(key, "/zone") || strings.HasSuffix(key, "/k8s-zone")
}

func isRegionKey(key string) bool {
	return strings.HasSuffix(key, "/region") || strings.HasSuffix(key, "/k8s-region")
}

// isNodeKey is true of a label whose value is the node's name.
func isNodeKey(key string) bool {
	return key == corev1.LabelHostname || key == metav1.ObjectNameField || strings.HasPrefix(key, "topology.") && strings.HasSuffix(key, "/node")
}

// demand is what one object asks of the nodes.
type demand struct {
	// names are the nodes that it names.
	names []string
	// zone and other hold its requirements on zones, and on all other labels.
	zone, other []corev1.NodeSelectorRequirement
	// nodes and zones say how many different ones it needs.
	nodes, zones int
}

// demands is what all the objects ask of the nodes.
type demands struct {
	list []demand
	pods int
	// zoneKeys are the labels that name a node's zone, and uniqueKeys those that must differ from node to node.
	zoneKeys, uniqueKeys []string
	// zones and names are those that are mentioned, in order.
	zones, names []string
}

func appendNew(list []string, values ...string) []string {
	for _, value := range values {
		if !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}

func (p *planner) demands() *demands {
	d := &demands{}
	for _, mock := range p.Plan.Mocks {
		if mock.isZonal() {
			d.zoneKeys = appendNew(d.zoneKeys, mock.Config.TopologyKey)
		}
	}
	var workloads []workload
	for _, object := range all[runtime.Object](p) {
		switch o := object.(type) {
		case *storagev1.StorageClass:
			for _, term := range o.AllowedTopologies {
				d.add(demand{nodes: 1}, requirementsOf(term))
			}
		case *corev1.PersistentVolume:
			if o.Spec.NodeAffinity != nil {
				d.add(demand{nodes: 1}, d.firstTerm(o.Spec.NodeAffinity.Required))
			}
		default:
			if w := workloadOf(object); len(w.spec.Containers) > 0 {
				workloads = append(workloads, w)
			}
		}
	}
	for _, w := range workloads {
		d.addWorkload(w, workloads)
	}
	return d
}

func requirementsOf(term corev1.TopologySelectorTerm) (required []corev1.NodeSelectorRequirement) {
	for _, expression := range term.MatchLabelExpressions {
		required = append(required, isIn(expression.Key, expression.Values...))
	}
	return required
}

func isIn(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

// firstTerm chooses among alternatives. The cluster still gets the nodes and zones that the others name.
func (d *demands) firstTerm(selector *corev1.NodeSelector) (required []corev1.NodeSelectorRequirement) {
	for i, term := range ptr.Deref(selector, corev1.NodeSelector{}).NodeSelectorTerms {
		requirements := slices.Concat(term.MatchExpressions, term.MatchFields)
		if i == 0 {
			required = requirements
		}
		d.sort(requirements)
	}
	return required
}

// sort divides requirements by what they are about, and notes the names in them.
func (d *demands) sort(required []corev1.NodeSelectorRequirement) (sorted demand) {
	for _, requirement := range required {
		var named []string
		if requirement.Operator == corev1.NodeSelectorOpIn {
			named = slices.DeleteFunc(slices.Clone(requirement.Values), func(value string) bool {
				return value == "" || len(validation.IsValidLabelValue(value)) > 0
			})
		}
		switch key := requirement.Key; {
		case key != metav1.ObjectNameField && len(validation.IsQualifiedName(key)) > 0:
			// The API server will refuse the object, and say why.
		case isNodeKey(key):
			sorted.names, d.names = append(sorted.names, named...), appendNew(d.names, named...)
			d.useKey(key)
		case isZoneKey(key) || slices.Contains(d.zoneKeys, key):
			d.zoneKeys, d.zones = appendNew(d.zoneKeys, key), appendNew(d.zones, named...)
			requirement.Key = corev1.LabelTopologyZone
			sorted.zone = append(sorted.zone, requirement)
		default:
			sorted.other = append(sorted.other, requirement)
		}
	}
	return sorted
}

func (d *demands) add(counts demand, required []corev1.NodeSelectorRequirement) {
	sorted := d.sort(required)
	sorted.nodes, sorted.zones, sorted.other = counts.nodes, counts.zones, append(sorted.other, counts.other...)
	d.list = append(d.list, sorted)
}

// useKey makes sure that the nodes have a label by which pods are grouped.
func (d *demands) useKey(key string) {
	switch {
	case len(validation.IsQualifiedName(key)) > 0, key == corev1.LabelHostname, key == metav1.ObjectNameField, key == corev1.LabelOSStable, key == corev1.LabelArchStable:
	case isZoneKey(key) || slices.Contains(d.zoneKeys, key):
		d.zoneKeys = appendNew(d.zoneKeys, key)
	case isRegionKey(key):
		d.list = append(d.list, demand{other: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpExists}}})
	default:
		d.uniqueKeys = appendNew(d.uniqueKeys, key)
	}
}

func (d *demands) addWorkload(w workload, others []workload) {
	d.pods += w.replicas
	var required []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(w.spec.NodeSelector)) {
		required = append(required, isIn(key, w.spec.NodeSelector[key]))
	}
	if w.spec.NodeName != "" {
		required = append(required, isIn(metav1.ObjectNameField, w.spec.NodeName))
	}
	affinity := cmp.Or(w.spec.Affinity, &corev1.Affinity{})
	required = append(required, d.firstTerm(ptr.Deref(affinity.NodeAffinity, corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution)...)
	for _, term := range ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		d.useKey(term.TopologyKey)
	}
	for _, constraint := range w.spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			d.useKey(constraint.TopologyKey)
		}
	}
	counts := demand{nodes: max(nodesFor(w.replicas), 1)}
	apart := ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	for _, term := range apart.RequiredDuringSchedulingIgnoredDuringExecution {
		d.useKey(term.TopologyKey)
		if needed := domainsFor(w, term, others); slices.Contains(d.zoneKeys, term.TopologyKey) {
			counts.zones = max(counts.zones, needed)
		} else {
			counts.nodes = max(counts.nodes, needed)
		}
	}
	for _, preference := range apart.PreferredDuringSchedulingIgnoredDuringExecution {
		if term := preference.PodAffinityTerm; isNodeKey(term.TopologyKey) {
			counts.nodes = max(counts.nodes, min(domainsFor(w, term, []workload{w}), mostPreferredNodes))
		}
	}
	d.add(counts, required)
}

// nodesFor leaves some of each node's 110 places to DaemonSets, and to pods that move.
func nodesFor(pods int) int { return (pods + 99) / 100 }

// domainsFor is how many nodes or zones let a workload's pods avoid all that a term selects, wherever those are.
func domainsFor(w workload, term corev1.PodAffinityTerm, others []workload) (needed int) {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		return 0
	}
	for _, other := range others {
		if selector.Matches(labels.Set(other.labels)) && (other.namespace == w.namespace || term.Namespaces != nil || term.NamespaceSelector != nil) {
			needed += other.replicas
		}
	}
	if !selector.Matches(labels.Set(w.labels)) {
		needed++
	}
	return needed
}

func satisfies(set labels.Set, required []corev1.NodeSelectorRequirement) bool {
	if len(required) == 0 {
		return true
	}
	selector := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: required}}}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: set}}) // A bad term matches nothing.
	return matches
}

// withLabelsFor gives a copy of some labels, changed so that they meet the requirements that ask for a label.
func withLabelsFor(set labels.Set, required []corev1.NodeSelectorRequirement) labels.Set {
	set = labels.Merge(set, nil)
	for _, requirement := range required {
		if satisfies(set, []corev1.NodeSelectorRequirement{requirement}) {
			continue
		}
		first := append(slices.Clip(requirement.Values), "")[0]
		number, _ := strconv.Atoi(first) // A requirement that has no number there matches no label.
		value, asks := map[corev1.NodeSelectorOperator]string{
			corev1.NodeSelectorOpIn: first, corev1.NodeSelectorOpExists: "true",
			corev1.NodeSelectorOpGt: strconv.Itoa(number + 1), corev1.NodeSelectorOpLt: strconv.Itoa(number - 1),
		}[requirement.Operator]
		if asks && len(validation.IsValidLabelValue(value)) == 0 {
			set[requirement.Key] = value
		}
	}
	return set
}
