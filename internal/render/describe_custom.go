package render

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const definitionKind = "CustomResourceDefinition"

// describeNewCustom gives the first scalar fields of a custom resource's spec. For a CRD it gives the kind that it
// defines.
func describeNewCustom(object *unstructured.Unstructured) []string {
	spec, _ := object.Object["spec"].(map[string]any)
	if object.GetKind() == definitionKind {
		kind, _, _ := unstructured.NestedString(spec, "names", "kind")
		return []string{"defines " + kind}
	}
	facts := slices.DeleteFunc(changedPaths("spec", nil, spec), func(phrase string) bool {
		return !strings.Contains(phrase, " = ")
	})
	return facts[:min(len(facts), maxPaths-1)]
}

// describeCustom spells out the conditions that changed, next to the other fields. The generic wording would only
// say that the list of conditions changed.
func describeCustom(was, is *unstructured.Unstructured) []string {
	before := conditionsOf(was)
	phrases := slices.DeleteFunc(conditionsOf(is), func(condition string) bool { return slices.Contains(before, condition) })
	if len(phrases) == 0 || is.GetKind() == definitionKind {
		return phrases
	}
	others := slices.DeleteFunc(describePaths(was, is), func(phrase string) bool {
		return phrase == "status.conditions changed"
	})
	return append(others, phrases...)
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
