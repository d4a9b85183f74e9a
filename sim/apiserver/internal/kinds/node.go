package kinds

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/registry/core/node/strategy.go,
// k8s.io/kubernetes/pkg/apis/core/validation/validation.go and
// k8s.io/kubernetes/plugin/pkg/admission/nodetaint/admission.go.

var nodeRules = rules[*corev1.Node]{
	Traits: Traits{keepsInitialStatus: true, etcdPrefix: "minions", recheck: []check{wholeObject, metadataChange}},
	defaults: func(node *corev1.Node) {
		status := &node.Status
		if status.Allocatable == nil && status.Capacity != nil {
			status.Allocatable = status.Capacity.DeepCopy()
		}
		roundUp(status.Capacity)
		roundUp(status.Allocatable)
		if spec := &node.Spec; spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR) {
			spec.PodCIDRs = []string{spec.PodCIDR}
		} else if len(spec.PodCIDRs) > 0 {
			spec.PodCIDR = spec.PodCIDRs[0]
		}
	},
	// The TaintNodesByCondition plugin taints a new node, to keep pods off it until the node controller has seen it
	// ready.
	admit: func(_ Cluster, node *corev1.Node) error {
		notReady := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
		if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&notReady) }) {
			node.Spec.Taints = append(node.Spec.Taints, notReady)
		}
		return nil
	},
	validate: func(node *corev1.Node) field.ErrorList {
		var p problems
		p.taints(node.Spec.Taints)
		return append(p.list, validateNodeResources(node)...)
	},
	validateUpdate: func(_ Cluster, node, old *corev1.Node) field.ErrorList {
		var p problems
		if len(old.Spec.PodCIDRs) > 0 && !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs) {
			p.forbidden(specPath.Child("podCIDRs"), `node updates may not change podCIDR except from "" to valid`)
		}
		if old.Spec.ProviderID != "" && node.Spec.ProviderID != old.Spec.ProviderID {
			p.forbidden(specPath.Child("providerID"), `node updates may not change providerID except from "" to valid`)
		}
		p.taints(node.Spec.Taints)
		return p.list
	},
	validateStatus: func(_ Cluster, node, _ *corev1.Node) field.ErrorList { return validateNodeResources(node) },
	fields: func(node *corev1.Node) fields.Set {
		return fields.Set{"spec.unschedulable": strconv.FormatBool(node.Spec.Unschedulable)}
	},
}

func (p *problems) taints(taints []corev1.Taint) {
	for i, taint := range taints {
		// The real server reports errors in taints under metadata, because taints were once an annotation.
		path := metadataPath.Child("taints").Index(i)
		p.qualifiedName(path.Child("key"), taint.Key)
		p.invalid(path.Child("value"), taint.Value, validation.IsValidLabelValue(taint.Value)...)
		if p.present(path.Child("effect"), string(taint.Effect)) {
			p.taintEffect(path.Child("effect"), taint.Effect)
		}
		if slices.ContainsFunc(taints[:i], func(other corev1.Taint) bool { return other.MatchTaint(&taint) }) {
			duplicate := field.Duplicate(path, internalForm(taint))
			duplicate.Detail = "taints must be unique by key and effect pair"
			p.add(duplicate)
		}
	}
}

func (p *problems) taintEffect(path *field.Path, effect corev1.TaintEffect) {
	oneOf(p, path, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

func validateNodeResources(node *corev1.Node) field.ErrorList {
	var p problems
	check := func(name string, resources corev1.ResourceList) {
		for _, resource := range slices.Sorted(maps.Keys(resources)) {
			p.notNegativeQuantity(statusPath.Child(name, string(resource)), resources[resource])
		}
	}
	check("capacity", node.Status.Capacity)
	check("allocatable", node.Status.Allocatable)
	return p.list
}
