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
	"github.com/csisim/csisim/internal/suggest"
)

// newObject gives an empty object of a kind, or says what is wrong with the kind.
func newObject(kind schema.GroupVersionKind) (runtime.Object, *problem) {
	object, known := storable(kind)
	if known && isStable(kind.Version) {
		return object, nil
	}
	apiVersion := kind.GroupVersion().String()
	served, exists := servedVersion(kind.GroupKind())
	switch {
	case known && isStable(served.Version):
		// client-go keeps the types of versions that servers have dropped.
		return nil, problemf(path{"apiVersion"}, "%s is no longer served as %s; use apiVersion: %s", kind.Kind, apiVersion, served)
	case known:
		return object, nil
	case isCustomGroup(kind.Group, served.Group):
		return &unstructured.Unstructured{}, nil
	case exists:
		return nil, problemf(path{"apiVersion"}, "there is no %s in apiVersion %q (did you mean %q?)", kind.Kind, apiVersion, served)
	}
	kinds := []string{"List"}
	for candidate := range builtin.Scheme.AllKnownTypes() {
		if _, ok := storable(candidate); ok {
			kinds = append(kinds, candidate.Kind)
		}
	}
	hint := suggest.DidYouMean(kind.Kind, kinds)
	if long, ok := shortNames[strings.ToLower(kind.Kind)]; ok {
		hint = suggest.DidYouMean(strings.ToLower(long), kinds)
	}
	return nil, problemf(path{"kind"}, "unknown kind %q in apiVersion %q%s", kind.Kind, apiVersion, hint)
}

// shortNames work on kubectl's command line, but not in a manifest.
var shortNames = map[string]string{
	"pv": "PersistentVolume", "pvc": "PersistentVolumeClaim", "sc": "StorageClass",
	"vs": "VolumeSnapshot", "vsc": "VolumeSnapshotContent", "vsclass": "VolumeSnapshotClass",
}

// storable leaves out the scheme's lists, options and other types without a name.
func storable(kind schema.GroupVersionKind) (runtime.Object, bool) {
	object, err := builtin.Scheme.New(kind)
	_, named := object.(metav1.Object)
	return object, err == nil && named
}

func isStable(name string) bool {
	return !strings.Contains(name, "alpha") && !strings.Contains(name, "beta")
}

// isCustomGroup tells the group of a custom resource, which must have a dot,
// from a known group and from a misspelling of the one that has this kind.
func isCustomGroup(group, usual string) bool {
	return strings.Contains(group, ".") && !builtin.Scheme.IsGroupRegistered(group) &&
		suggest.DidYouMean(group, []string{usual}) == ""
}

// servedVersion gives the most mature version of a kind, in its own group if
// that is as good as any.
func servedVersion(kind schema.GroupKind) (schema.GroupVersion, bool) {
	var versions []schema.GroupVersion
	for candidate := range builtin.Scheme.AllKnownTypes() {
		if candidate.Kind != kind.Kind {
			continue
		}
		if _, ok := storable(candidate); ok {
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
