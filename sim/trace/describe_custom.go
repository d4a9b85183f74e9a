package trace

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const definitionKind = "CustomResourceDefinition"

// describeNewCustom gives the plain values of a custom object's spec, or the kind that a definition defines.
func describeNewCustom(object *unstructured.Unstructured) []string {
	spec, _ := object.Object["spec"].(map[string]any)
	if object.GetKind() == definitionKind {
		kind, _, _ := unstructured.NestedString(spec, "names", "kind")
		return []string{"defines " + kind}
	}
	facts := slices.DeleteFunc(changedPaths("spec", nil, spec), func(phrase string) bool { return !strings.Contains(phrase, " = ") })
	return facts[:min(len(facts), maxPaths-1)]
}

// describeCustom names the conditions that changed beside the other fields, which a list would hide.
func describeCustom(was, is *unstructured.Unstructured) []string {
	before := conditionsOf(was)
	phrases := slices.DeleteFunc(conditionsOf(is), func(condition string) bool { return slices.Contains(before, condition) })
	if len(phrases) == 0 || is.GetKind() == definitionKind {
		return phrases
	}
	return append(slices.DeleteFunc(describePaths(was, is), func(phrase string) bool { return phrase == "status.conditions changed" }), phrases...)
}

func conditionsOf(object *unstructured.Unstructured) (states []string) {
	found, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := found.([]any)
	for _, each := range conditions {
		condition, _ := each.(map[string]any)
		name, _ := condition["type"].(string)
		status, _ := condition["status"].(string)
		if name != "" && status != "" {
			states = append(states, name+" = "+status)
		}
	}
	return states
}
