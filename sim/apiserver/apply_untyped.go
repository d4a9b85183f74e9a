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

// untypedFieldManager merges lists and maps as the kind's schema says.
func untypedFieldManager(kind *kinds.Kind, subresource string, ignored map[fieldpath.APIVersion]fieldpath.Filter) (*managedfields.FieldManager, error) {
	root := anyObject()
	if kind.Untyped.Schema != nil {
		root = kind.Untyped.Schema.ToKubeOpenAPI()
	}
	root.SetProperty("apiVersion", *spec.StringProperty()).SetProperty("kind", *spec.StringProperty()).SetProperty("metadata", *metadataSchema())
	var names []any
	for _, version := range kind.Untyped.Versions {
		names = append(names, map[string]any{"group": kind.Group, "version": version, "kind": kind.Kind})
	}
	root.AddExtension("x-kubernetes-group-version-kind", names)
	converter, err := managedfields.NewTypeConverter(map[string]*spec.Schema{kind.Kind: root}, false)
	if err != nil {
		return nil, fmt.Errorf("reading the schema of %s: %w", kind.Kind, err)
	}
	return managedfields.NewDefaultCRDFieldManager(converter, renamer{}, defaulter{kind}, renamer{},
		kind.GroupVersionKind(), kind.GroupVersion(), subresource, ignored)
}

func anyObject() *spec.Schema {
	object := new(spec.Schema).Typed("object", "")
	object.AddExtension("x-kubernetes-preserve-unknown-fields", true)
	return object
}

// metadataSchema describes the parts of metadata that writers share.
func metadataSchema() *spec.Schema {
	finalizers := spec.ArrayProperty(spec.StringProperty())
	finalizers.AddExtension("x-kubernetes-list-type", "set")
	owner := anyObject().SetProperty("uid", *spec.StringProperty())
	owner.AddExtension("x-kubernetes-map-type", "atomic")
	owners := spec.ArrayProperty(owner)
	owners.AddExtension("x-kubernetes-list-type", "map")
	owners.AddExtension("x-kubernetes-list-map-keys", []any{"uid"})
	texts := *spec.MapProperty(spec.StringProperty())
	return anyObject().SetProperty("finalizers", *finalizers).SetProperty("ownerReferences", *owners).
		SetProperty("labels", texts).SetProperty("annotations", texts)
}

// renamer stands in for a scheme, for unstructured objects whose versions differ only in name.
type renamer struct{ runtime.ObjectConvertor }

func (renamer) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, nil
}

func (renamer) ConvertToVersion(object runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	from := object.GetObjectKind().GroupVersionKind()
	to, ok := target.KindForGroupVersionKinds([]schema.GroupVersionKind{from})
	if !ok {
		return nil, fmt.Errorf("%v cannot be converted to %s", from, target.Identifier())
	}
	object = object.DeepCopyObject()
	object.GetObjectKind().SetGroupVersionKind(to)
	return object, nil
}
