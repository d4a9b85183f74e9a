package apiserver

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

// Server-side apply of custom resources follows k8s.io/apiextensions-apiserver/pkg/apiserver/customresource_handler.go.

// untypedFieldManager returns a field manager that merges lists and maps as the CRD's schema says.
func untypedFieldManager(kind *kinds.Kind, subresource string,
	ignored map[fieldpath.APIVersion]fieldpath.Filter) (*managedfields.FieldManager, error) {
	root := anyObject()
	if kind.Untyped.Schema != nil {
		root = kind.Untyped.Schema.ToKubeOpenAPI()
	}
	root.SetProperty("apiVersion", *spec.StringProperty()).SetProperty("kind", *spec.StringProperty()).
		SetProperty("metadata", *metadataSchema())
	var names []any
	for _, version := range kind.Untyped.Versions {
		names = append(names, map[string]any{"group": kind.Group, "version": version, "kind": kind.Kind})
	}
	root.AddExtension("x-kubernetes-group-version-kind", names)
	converter, err := managedfields.NewTypeConverter(map[string]*spec.Schema{kind.Kind: root}, false)
	if err != nil {
		return nil, fmt.Errorf("reading the schema of %s: %w", kind.Kind, err)
	}
	return managedfields.NewDefaultCRDFieldManager(converter, versionConverter{}, defaulter{kind}, versionConverter{},
		kind.GroupVersionKind(), kind.GroupVersion(), subresource, ignored)
}

func anyObject() *spec.Schema {
	object := new(spec.Schema).Typed("object", "")
	object.AddExtension("x-kubernetes-preserve-unknown-fields", true)
	return object
}

// metadataSchema describes ObjectMeta. The fields that several managers may share are merged by key.
func metadataSchema() *spec.Schema {
	finalizers := spec.ArrayProperty(spec.StringProperty())
	finalizers.AddExtension("x-kubernetes-list-type", "set")
	// The default lets an owner without a UID be merged, so that validation is what refuses it.
	owner := objectOfStrings("apiVersion", "kind", "name").SetProperty("uid", *spec.StringProperty().WithDefault("")).
		SetProperty("controller", *spec.BoolProperty()).SetProperty("blockOwnerDeletion", *spec.BoolProperty())
	owner.AddExtension("x-kubernetes-map-type", "atomic")
	owners := spec.ArrayProperty(owner)
	owners.AddExtension("x-kubernetes-list-type", "map")
	owners.AddExtension("x-kubernetes-list-map-keys", []any{"uid"})
	texts := *spec.MapProperty(spec.StringProperty())
	return objectOfStrings("name", "generateName", "namespace", "selfLink", "uid", "resourceVersion").
		SetProperty("creationTimestamp", *spec.DateTimeProperty()).SetProperty("deletionTimestamp", *spec.DateTimeProperty()).
		SetProperty("generation", *spec.Int64Property()).SetProperty("deletionGracePeriodSeconds", *spec.Int64Property()).
		SetProperty("finalizers", *finalizers).SetProperty("ownerReferences", *owners).
		SetProperty("labels", texts).SetProperty("annotations", texts).SetProperty("managedFields", *spec.ArrayProperty(anyObject()))
}

func objectOfStrings(names ...string) *spec.Schema {
	object := new(spec.Schema).Typed("object", "")
	for _, name := range names {
		object.SetProperty(name, *spec.StringProperty())
	}
	return object
}

// versionConverter takes the place of a scheme for custom resources. It converts between versions by changing only the
// apiVersion, as the conversion strategy None does.
type versionConverter struct{ runtime.ObjectConvertor }

func (versionConverter) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, nil
}

func (versionConverter) ConvertToVersion(object runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	from := object.GetObjectKind().GroupVersionKind()
	to, ok := target.KindForGroupVersionKinds([]schema.GroupVersionKind{from})
	if !ok {
		return nil, fmt.Errorf("%v cannot be converted to %s", from, target.Identifier())
	}
	object = object.DeepCopyObject()
	object.GetObjectKind().SetGroupVersionKind(to)
	return object, nil
}
