package kinds

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// These rules follow k8s.io/kubernetes/pkg/apis/core/validation/validation.go and
// k8s.io/kubernetes/pkg/api/node/util.go.

// stableLabels gives the successor of each deprecated node label.
var stableLabels = map[string]struct{ name, since string }{
	"beta.kubernetes.io/arch":           {corev1.LabelArchStable, "v1.14"},
	"beta.kubernetes.io/os":             {corev1.LabelOSStable, "v1.14"},
	corev1.LabelFailureDomainBetaRegion: {corev1.LabelTopologyRegion, "v1.17"},
	corev1.LabelFailureDomainBetaZone:   {corev1.LabelTopologyZone, "v1.17"},
	corev1.LabelInstanceType:            {corev1.LabelInstanceTypeStable, "v1.17"},
}

// labelAdvice returns the warning for a deprecated label, and "" for any other.
func labelAdvice(key string) string {
	if key == "node-role.kubernetes.io/master" {
		return `use "node-role.kubernetes.io/control-plane" instead`
	}
	if stable, ok := stableLabels[key]; ok {
		return fmt.Sprintf("deprecated since %s; use %q instead", stable.since, stable.name)
	}
	return ""
}

func (p *problems) nodeSelector(path *field.Path, selector *corev1.NodeSelector) {
	path = path.Child("nodeSelectorTerms")
	if len(selector.NodeSelectorTerms) == 0 {
		p.required(path, "must have at least one node selector term")
	}
	for i, term := range selector.NodeSelectorTerms {
		for j, requirement := range term.MatchExpressions {
			p.labelRequirement(path.Index(i).Child("matchExpressions").Index(j), requirement)
		}
		for j, requirement := range term.MatchFields {
			p.fieldRequirement(path.Index(i).Child("matchFields").Index(j), requirement)
		}
	}
}

func (p *problems) labelRequirement(path *field.Path, requirement corev1.NodeSelectorRequirement) {
	values := path.Child("values")
	switch count := len(requirement.Values); requirement.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if count == 0 {
			p.required(values, "must be specified when `operator` is 'In' or 'NotIn'")
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if count > 0 {
			p.forbidden(values, "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if count != 1 {
			p.required(values, "must be specified single value when `operator` is 'Lt' or 'Gt'")
		}
	default:
		p.invalid(path.Child("operator"), requirement.Operator, "not a valid selector operator")
	}
	p.qualifiedName(path.Child("key"), requirement.Key)
	for i, value := range requirement.Values {
		p.invalid(values.Index(i), value, validation.IsValidLabelValue(value)...)
	}
}

func (p *problems) fieldRequirement(path *field.Path, requirement corev1.NodeSelectorRequirement) {
	switch requirement.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if len(requirement.Values) != 1 {
			p.required(path.Child("values"), "must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
		}
	default:
		p.invalid(path.Child("operator"), requirement.Operator, "not a valid selector operator")
	}
	if requirement.Key != metav1.ObjectNameField {
		p.invalid(path.Child("key"), requirement.Key, "not a valid field selector key")
		return
	}
	for i, value := range requirement.Values {
		p.subdomain(path.Child("values").Index(i), value)
	}
}
