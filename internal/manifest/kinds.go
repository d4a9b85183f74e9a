package manifest

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/csisim/csisim/internal/builtin"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
)

// newObject gives an empty object of a kind, or says what is wrong with the kind.
func newObject(kind schema.GroupVersionKind) (runtime.Object, *problem) {
	object, known := newStorable(kind)
	if known && isStable(kind.Version) {
		return object, nil
	}
	apiVersion := kind.GroupVersion().String()
	served, exists := servedVersion(kind.GroupKind())
	switch {
	case known && isStable(served.Version):
		// client-go keeps the types of versions that servers have dropped.
		return nil, problemf(path{"apiVersion"},
			"%s is no longer served as %s; use apiVersion: %s", kind.Kind, apiVersion, served)
	case known:
		return object, nil
	case isCustomGroup(kind.Group, served.Group):
		return &unstructured.Unstructured{}, nil
	case exists:
		return nil, problemf(path{"apiVersion"},
			"there is no %s in apiVersion %q (did you mean %q?)", kind.Kind, apiVersion, served)
	}
	kinds := []string{"List"}
	for candidate := range builtin.Scheme.AllKnownTypes() {
		if _, ok := newStorable(candidate); ok {
			kinds = append(kinds, candidate.Kind)
		}
	}
	hint := suggest.DidYouMean(kind.Kind, kinds)
	// Short names work on kubectl's command line, but not in a manifest.
	if long, ok := names.KindWithShortName(strings.ToLower(kind.Kind)); ok {
		hint = suggest.DidYouMean(strings.ToLower(long.Kind), kinds)
	}
	return nil, problemf(path{"kind"}, "unknown kind %q in apiVersion %q%s", kind.Kind, apiVersion, hint)
}

// newStorable returns an empty object of a built-in kind. It returns false for lists, options and the other types
// in the scheme that have no object metadata.
func newStorable(kind schema.GroupVersionKind) (runtime.Object, bool) {
	object, err := builtin.Scheme.New(kind)
	_, named := object.(metav1.Object)
	return object, err == nil && named
}

func isStable(name string) bool {
	return !strings.Contains(name, "alpha") && !strings.Contains(name, "beta")
}

// isCustomGroup reports whether a group may be that of a custom resource. Such a group has a dot, is not built in,
// and does not look like a misspelling of usual, the built-in group that has the same kind.
func isCustomGroup(group, usual string) bool {
	return strings.Contains(group, ".") && !builtin.Scheme.IsGroupRegistered(group) &&
		suggest.DidYouMean(group, []string{usual}) == ""
}

// servedVersion returns the most mature version in which a kind exists. Among equally mature ones it prefers the
// kind's own group.
func servedVersion(kind schema.GroupKind) (schema.GroupVersion, bool) {
	var versions []schema.GroupVersion
	for candidate := range builtin.Scheme.AllKnownTypes() {
		if candidate.Kind != kind.Kind {
			continue
		}
		if _, ok := newStorable(candidate); ok {
			versions = append(versions, candidate.GroupVersion())
		}
	}
	if len(versions) == 0 {
		return schema.GroupVersion{}, false
	}
	distance := func(v schema.GroupVersion) int {
		if v.Group == kind.Group {
			return 0
		}
		return 1
	}
	return slices.MinFunc(versions, func(a, b schema.GroupVersion) int {
		return cmp.Or(
			version.CompareKubeAwareVersionStrings(b.Version, a.Version),
			distance(a)-distance(b),
			cmp.Compare(a.Group, b.Group),
		)
	}), true
}
