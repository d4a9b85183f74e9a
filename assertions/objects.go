package assertions

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// Exists asserts that the object exists, Terminating or not.
func Exists(c Cluster, ref string) bool {
	c.Helper()
	_, err := find(c, ref)
	return report(c, err)
}

// Gone asserts that the object once existed and no longer does. For a glob, every match must
// be gone. For a bare kind, such as "pv", it asserts only that there is none now.
func Gone(c Cluster, ref string) bool {
	c.Helper()
	objects, err := c.Objects(ref)
	switch {
	case err != nil:
	case len(objects) > 0:
		err = withHistory{failure(ref+" is not gone", section("found", summaries(ref, objects))), c, ref}
	default:
		return hasExisted(c, ref)
	}
	return report(c, err)
}

func hasExisted(c Cluster, text string) bool {
	c.Helper()
	ref, err := parseRef(c, text)
	if !reject(c, err) {
		return false
	}
	if ref.Name != "" && !slices.ContainsFunc(c.Trace(), func(s trace.Step) bool {
		return slices.ContainsFunc(s.Changes, func(change trace.Change) bool { return ref.Matches(change.Object) })
	}) {
		err = fmt.Errorf("%s has never existed", text)
	}
	return report(c, err)
}

// Count asserts how many objects of a kind, or matching a glob, exist.
func Count(c Cluster, ref string, want int) bool {
	c.Helper()
	objects, err := c.Objects(ref)
	if err == nil && want == 0 && len(objects) == 0 {
		return checkAbsent(c, ref)
	}
	if err == nil && len(objects) != want {
		err = withHistory{failure(fmt.Sprintf("found %d of %s, want %d", len(objects), ref, want),
			section("found", summaries(ref, objects))), c, ref}
	}
	return report(c, err)
}

// checkAbsent accepts that there is no such object, unless its name is misspelt.
func checkAbsent(c Cluster, text string) bool {
	c.Helper()
	ref, err := tracedata.ParseRef(text)
	if err == nil {
		ref.Kind = tracedKind(c.Trace(), ref.Kind)
		err = checkObject(c, ref, true)
	}
	return reject(c, err)
}

// Phase asserts the status.phase of a claim, a volume or a pod.
func Phase(c Cluster, ref, want string) bool {
	c.Helper()
	return expect(c, ref, func(object runtime.Object) string {
		switch got := phase(object); got {
		case "":
			return "has no phase, want " + want
		case want:
			return ""
		default:
			return fmt.Sprintf("is %s, want %s", got, want)
		}
	})
}

// Terminating asserts that the object has been deleted but still exists.
func Terminating(c Cluster, ref string) bool {
	c.Helper()
	return expect(c, ref, func(object runtime.Object) string {
		if metadata(object).GetDeletionTimestamp() == nil {
			return "is not Terminating: it has no deletionTimestamp"
		}
		return ""
	})
}

// Finalizers asserts that the object has exactly these finalizers, in any order.
func Finalizers(c Cluster, ref string, want ...string) bool {
	c.Helper()
	return expect(c, ref, func(object runtime.Object) string {
		got := metadata(object).GetFinalizers()
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			return fmt.Sprintf("has the finalizers %q, want %q", got, want)
		}
		return ""
	})
}

// Get returns a copy of the object, for checks that have no helper. If there is no such
// object of that type, it reports a failure and returns an empty one, so the test can go on.
//
//	volume := assertions.Get[corev1.PersistentVolume](c, "pv/pvc-*")
func Get[T any, Pointer interface {
	*T
	runtime.Object
}](c Cluster, ref string) *T {
	c.Helper()
	object, err := find(c, ref)
	if !report(c, err) {
		return new(T)
	}
	typed, ok := object.DeepCopyObject().(Pointer)
	if !ok {
		c.Errorf("%s is a %T, not a %T", ref, object, typed)
		return new(T)
	}
	return typed
}

// expect finds an object and reports the problem, if any, that check describes.
func expect(c Cluster, ref string, check func(runtime.Object) string) bool {
	c.Helper()
	object, err := find(c, ref)
	if err == nil {
		if problem := check(object); problem != "" {
			err = withHistory{failure(ref + " " + problem), c, ref}
		}
	}
	return report(c, err)
}

func find(c Cluster, ref string) (runtime.Object, error) {
	object, err := c.Object(ref)
	if err != nil || object != nil {
		return object, err
	}
	kind, _, _ := strings.Cut(ref, "/")
	others, err := c.Objects(kind)
	if err != nil {
		return nil, err
	}
	return nil, withHistory{failure(ref+" does not exist", section("found instead", summaries(kind, others))), c, ref}
}

// summaries gives each object's name and state. The reference supplies the kind.
func summaries(ref string, objects []runtime.Object) []string {
	kind, _, _ := strings.Cut(ref, "/")
	var lines []string
	for _, object := range objects {
		meta := metadata(object)
		facts := []string{trace.Ref{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}.String()}
		if phase := phase(object); phase != "" {
			facts = append(facts, phase)
		}
		if meta.GetDeletionTimestamp() != nil {
			facts = append(facts, fmt.Sprintf("Terminating, with the finalizers %q", meta.GetFinalizers()))
		}
		lines = append(lines, strings.Join(facts, "  "))
	}
	return lines
}

func phase(object runtime.Object) string {
	phase, _ := evaluate(object, "{.status.phase}") // The path is valid, and a missing field is empty.
	return phase
}

func metadata(object runtime.Object) metav1.Object {
	if meta, ok := object.(metav1.Object); ok {
		return meta
	}
	return &metav1.ObjectMeta{}
}
