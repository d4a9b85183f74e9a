// Package kinds holds the names, defaults, admission and validation of each kind, as Kubernetes 1.34 has them.
//
// Each kind with rules of its own has a file, which names the upstream files that it follows. Paths that start with
// k8s.io/kubernetes are in the repository kubernetes/kubernetes, and the others are under its staging/src. Differences
// that are not mentioned there or in package apiserver are bugs.
package kinds

import (
	"cmp"
	"fmt"
	"reflect"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is anything that can be stored.
type Object interface {
	runtime.Object
	metav1.Object
}

// Copy returns a deep copy.
func Copy(object Object) Object { return object.DeepCopyObject().(Object) }

// Cluster gives rules access to other objects, which they must not change.
type Cluster interface {
	// Get returns a cluster-scoped object, or nil.
	Get(resource schema.GroupVersionResource, name string) Object
	List(resource schema.GroupVersionResource) []Object
	// MutableAllocatableCount is the feature gate MutableCSINodeAllocatableCount.
	MutableAllocatableCount() bool
}

// Kind is one served resource. It never changes once built.
type Kind struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	ShortNames []string
	// Subresources gives the verbs of each subresource.
	Subresources map[string][]string
	Traits
	// Untyped is set for CustomResourceDefinitions, and the kinds that they define.
	Untyped *Untyped

	hooks            hooks
	goType, listType reflect.Type
	// spec and status are the indexes of those fields in goType, or nil.
	spec, status []int
	// written is set for an extension kind; see ForWrites.
	written *Kind
}

// Traits are the settings in which the real server's strategies differ from one kind to another.
type Traits struct {
	// ConditionalUpdate refuses an update without a resourceVersion.
	ConditionalUpdate bool
	// CreateOnUpdate lets an update create the object.
	CreateOnUpdate bool
	// ReturnDeleted answers a removal with the object instead of a Status.
	ReturnDeleted bool
	// OrphanByDefault keeps dependents when a deletion names no policy.
	OrphanByDefault bool
	// StoredAs is set if the kind is only a view of another resource's objects.
	StoredAs schema.GroupVersionResource
	// Extension marks a kind that has a Go type here, but is a custom resource on a real cluster. The snapshot kinds
	// are such.
	Extension bool

	// countsGenerations starts metadata.generation at 1 and raises it when the spec changes.
	countsGenerations bool
	// keepsInitialStatus accepts a status at creation.
	keepsInitialStatus bool
	// name checks a name. The default is a DNS subdomain.
	name func(name string, prefix bool) []string
	// anyFinalizer accepts finalizers without a domain.
	anyFinalizer bool
	// recheck lists the checks that the real server repeats for an update, after those common to all kinds.
	recheck []check
	// statusChecksMetadataOnce is set if a write to status does not repeat the check of what changed in metadata.
	statusChecksMetadataOnce bool
	// etcdPrefix is set only if it differs from the resource's name.
	etcdPrefix string
	// schema is what the CRD of an extension kind says.
	schema *structuralschema.Structural
	// cel is nil unless the kind is a custom resource.
	cel celRules
}

// GroupVersionKind names the kind.
func (k *Kind) GroupVersionKind() schema.GroupVersionKind { return k.GroupVersion().WithKind(k.Kind) }

// CustomResource reports whether a real cluster serves the kind from a CustomResourceDefinition.
func (k *Kind) CustomResource() bool {
	return k.Extension || k.Untyped != nil && k.GroupVersionResource != Definitions
}

// BodyKind is the kind that a subresource, or the resource itself, takes as a request's body.
func (k *Kind) BodyKind(subresource string) schema.GroupVersionKind {
	switch subresource {
	case "binding":
		return schema.GroupVersionKind{Version: "v1", Kind: "Binding"}
	case "eviction":
		return schema.GroupVersionKind{Group: "policy", Version: "v1", Kind: "Eviction"}
	case "scale":
		return Scale.GroupVersionKind()
	}
	return k.GroupVersionKind()
}

// EtcdPrefix is the folder under /registry that holds the objects.
func (k *Kind) EtcdPrefix() string { return cmp.Or(k.ForWrites().etcdPrefix, k.Resource) }

// New returns an empty object.
func (k *Kind) New() Object {
	if k.Untyped != nil {
		return k.newUntyped()
	}
	return reflect.New(k.goType).Interface().(Object)
}

// Holds reports whether object is of this kind.
func (k *Kind) Holds(object Object) bool {
	value := reflect.ValueOf(object)
	return value.Type() == reflect.PointerTo(k.goType) && !value.IsNil()
}

// NewList returns a list that shares its items' contents with objects.
func (k *Kind) NewList(objects []Object, listMeta metav1.ListMeta) (runtime.Object, error) {
	if k.Untyped != nil {
		return k.newUntypedList(objects, listMeta), nil
	}
	value := reflect.New(k.listType)
	value.Elem().FieldByName("ListMeta").Set(reflect.ValueOf(listMeta))
	items := make([]runtime.Object, len(objects))
	for i, object := range objects {
		items[i] = object
	}
	list := value.Interface().(runtime.Object)
	return list, meta.SetList(list, items)
}

// WithTypeMeta returns a copy, which may be shallow, that has its apiVersion and kind.
func (k *Kind) WithTypeMeta(object Object) Object {
	if k.Untyped != nil {
		return Copy(object)
	}
	typed := k.New()
	reflect.ValueOf(typed).Elem().Set(reflect.ValueOf(object).Elem())
	typed.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	return typed
}

// message is an object with a protobuf encoding, which every built-in kind has.
type message interface {
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Encode returns the bytes that etcd would hold.
func (k *Kind) Encode(object Object) ([]byte, error) {
	if k.Untyped != nil {
		return k.encodeUntyped(object)
	}
	return object.(message).Marshal()
}

// Decode reads what Encode wrote. Like the real server it applies defaults when it reads, so the result may encode to
// other bytes. That is why the first no-op update of a new PVC moves its resourceVersion.
func (k *Kind) Decode(encoded []byte) (Object, error) {
	if k.GroupVersionResource == Definitions {
		return k.decodeDefinition(encoded)
	} else if k.Untyped != nil {
		return k.decodeUntyped(encoded)
	}
	object := k.New()
	if err := object.(message).Unmarshal(encoded); err != nil {
		return nil, fmt.Errorf("decoding a stored %s: %w", k.Kind, err)
	}
	k.Default(object)
	return object, nil
}

// Default fills in what a client left out.
func (k *Kind) Default(object Object) { k.hooks.defaults(object) }

// ToStored converts an object to the kind that StoredAs names, if any. The two share contents.
func (k *Kind) ToStored(object Object) Object { return k.hooks.toStored(object) }

// FromStored is the inverse of ToStored.
func (k *Kind) FromStored(object Object) Object { return k.hooks.fromStored(object) }

// Fields returns the values that field selectors can test.
func (k *Kind) Fields(object Object) fields.Set {
	set := k.hooks.fields(object)
	if set == nil {
		set = fields.Set{}
	}
	set["metadata.name"], set["metadata.namespace"] = object.GetName(), object.GetNamespace()
	return set
}

// SelectableField is a fields.TransformFunc that refuses what Fields does not offer.
func (k *Kind) SelectableField(name, value string) (string, string, error) {
	empty := k.New()
	switch {
	case k.Fields(empty).Has(name):
		return name, value, nil
	case k.hooks.fields(empty) == nil && !k.Extension:
		return "", "", fmt.Errorf("%q is not a known field selector: only %q, %q", name, "metadata.name", "metadata.namespace")
	default:
		return "", "", fmt.Errorf("field label not supported: %s", name)
	}
}
