package kinds

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Metadata is validated by k8s.io/apimachinery/pkg/api/validation/objectmeta.go itself. The rule for finalizers follows
// k8s.io/kubernetes/pkg/apis/core/validation/validation.go.

var (
	metadataPath = field.NewPath("metadata")
	specPath     = field.NewPath("spec")
	statusPath   = field.NewPath("status")
)

// pathSegmentName is the loosest rule for names. It accepts anything that can be a segment of a URL's path.
func pathSegmentName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

func validateMetadata(object Object, namespaced bool, name apivalidation.ValidateNameFunc) field.ErrorList {
	return ordered(apivalidation.ValidateObjectMetaAccessor(object, namespaced, name, metadataPath))
}

// checkMetadataUpdate returns the problems of the new metadata, and of the change to it.
func (k *Kind) checkMetadataUpdate(object, old Object) (metadata, change field.ErrorList) {
	// Most updates add no key to metadata. Matching the old keys against regular expressions again would be their main
	// cost.
	if maps.Equal(object.GetLabels(), old.GetLabels()) && annotationsStillValid(object.GetAnnotations(), old.GetAnnotations()) &&
		slices.Equal(object.GetFinalizers(), old.GetFinalizers()) && same(object.GetOwnerReferences(), old.GetOwnerReferences()) &&
		object.GetUID() == old.GetUID() && object.GetGenerateName() == old.GetGenerateName() &&
		object.GetDeletionTimestamp() == old.GetDeletionTimestamp() &&
		same(object.GetDeletionGracePeriodSeconds(), old.GetDeletionGracePeriodSeconds()) {
		return nil, nil
	}
	return validateMetadata(object, k.Namespaced,
		pathSegmentName), ordered(apivalidation.ValidateObjectMetaAccessorUpdate(object, old, metadataPath))
}

func annotationsStillValid(annotations, old map[string]string) bool {
	for key := range annotations {
		if _, known := old[key]; !known && len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			return false
		}
	}
	return apivalidation.ValidateAnnotationsSize(annotations) == nil
}

func (k *Kind) validateFinalizerDomains(object Object) field.ErrorList {
	if k.anyFinalizer {
		return nil
	}
	var problems field.ErrorList
	for i, finalizer := range object.GetFinalizers() {
		problems = append(problems, validateFinalizerDomain(metadataPath.Child("finalizers").Index(i), finalizer)...)
	}
	return problems
}

func validateFinalizerDomain(path *field.Path, name string) field.ErrorList {
	standard := []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	if strings.Contains(name, "/") || slices.Contains(standard, name) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, name, "name is neither a standard finalizer name nor is it fully qualified")}
}

// ordered sorts the problems that apimachinery found by ranging over a map, so that every run gives the same message.
func ordered(problems field.ErrorList) field.ErrorList {
	for start := 0; start < len(problems); {
		name, end := problems[start].Field, start+1
		for end < len(problems) && problems[end].Field == name {
			end++
		}
		if slices.Contains([]string{"labels", "matchLabels", "annotations", "nodeSelector"}, name[strings.LastIndex(name, ".")+1:]) {
			slices.SortStableFunc(problems[start:end], func(a, b *field.Error) int {
				first, _ := a.BadValue.(string)
				second, _ := b.BadValue.(string)
				return strings.Compare(first, second)
			})
		}
		start = end
	}
	return problems
}

var ownerIndex = regexp.MustCompile(`^(metadata\.ownerReferences)\[\d+\]`)

// reword undoes the changes that apimachinery has made to its messages since 1.34.
func reword(problem *field.Error) {
	problem.Detail = strings.Replace(problem.Detail, "a valid label key must", "a qualified name must", 1)
	if ownerIndex.MatchString(problem.Field) {
		problem.Field = ownerIndex.ReplaceAllString(problem.Field, "$1")
		if problem.Type == field.ErrorTypeRequired {
			problem.Type, problem.BadValue = field.ErrorTypeInvalid, ""
		}
		if strings.HasSuffix(problem.Field, ".apiVersion") {
			problem.Detail = "version must not be empty"
		}
	}
}
