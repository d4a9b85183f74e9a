package kinds

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The rules for custom resources follow k8s.io/apiextensions-apiserver/pkg/registry/customresource/strategy.go, and
// status_strategy.go and validator.go beside it.

// Untyped describes a kind that has no Go type. Its objects are unstructured, and always carry their apiVersion and
// kind.
type Untyped struct {
	Names   apiextensionsv1.CustomResourceDefinitionNames
	Schema  *structuralschema.Structural
	Columns []apiextensionsv1.CustomResourceColumnDefinition
	// Versions are all those in which the kind's objects may have been written.
	Versions []string
	// Definition is the CRD, if the kind has one.
	Definition *Definition

	scale *apiextensionsv1.CustomResourceSubresourceScale
}

// Custom returns the kind that one version of a valid definition describes.
func Custom(definition *Definition, version apiextensionsv1.CustomResourceDefinitionVersion) *Kind {
	validator, _ := validatorFor(version.Schema.OpenAPIV3Schema) // The definition is valid.
	c := custom{validator: validator, selectable: version.SelectableFields}
	if subresources := version.Subresources; subresources != nil {
		c.hasStatus, c.scale = subresources.Status != nil, subresources.Scale
	}
	untyped := &Untyped{
		Names: definition.Status.AcceptedNames, Schema: c.schema, Columns: version.AdditionalPrinterColumns,
		Definition: definition, scale: c.scale,
	}
	for _, each := range definition.Spec.Versions {
		untyped.Versions = append(untyped.Versions, each.Name)
	}
	served := schema.GroupVersion{Group: definition.Spec.Group, Version: version.Name}
	r := c.rules(served.WithResource(untyped.Names.Plural).GroupResource())
	r.admit = func(_ Cluster, object *unstructured.Unstructured) error { return admitInstance(definition, object) }
	r.cel = c.validator
	r.toStored = func(object *unstructured.Unstructured) Object { return object }
	// This is the conversion strategy None. The server deals with webhooks.
	r.fromStored = func(object Object) *unstructured.Unstructured { return inVersion(object, served) }
	k := untypedKind(served, untyped, r.erase())
	k.Namespaced = definition.Spec.Scope == apiextensionsv1.NamespaceScoped
	if c.hasStatus {
		k.Subresources["status"] = []string{"get", "patch", "update"}
	}
	if c.scale != nil {
		k.Subresources["scale"] = []string{"get", "patch", "update"}
	}
	return k
}

func untypedKind(version schema.GroupVersion, untyped *Untyped, hooks hooks) *Kind {
	k := &Kind{
		GroupVersionResource: version.WithResource(untyped.Names.Plural), Kind: untyped.Names.Kind,
		ShortNames:   untyped.Names.ShortNames,
		Subresources: map[string][]string{}, Traits: hooks.Traits, Untyped: untyped, hooks: hooks,
		goType: reflect.TypeFor[unstructured.Unstructured](),
	}
	k.name = apivalidation.NameIsDNSSubdomain
	return k
}

// inVersion returns a shallow copy of object with another apiVersion.
func inVersion(object Object, version schema.GroupVersion) *unstructured.Unstructured {
	converted := object.(*unstructured.Unstructured)
	if converted.GetAPIVersion() != version.String() {
		converted = &unstructured.Unstructured{Object: maps.Clone(converted.Object)}
		converted.SetAPIVersion(version.String())
	}
	return converted
}

// custom holds the rules that a CRD sets for its objects.
type custom struct {
	*validator
	selectable []apiextensionsv1.SelectableField
	hasStatus  bool
	scale      *apiextensionsv1.CustomResourceSubresourceScale
}

func (c custom) rules(resource schema.GroupResource) rules[*unstructured.Unstructured] {
	return rules[*unstructured.Unstructured]{
		Traits: Traits{ConditionalUpdate: true, anyFinalizer: true, recheck: []check{metadataChange},
			etcdPrefix: resource.Group + "/" + resource.Resource},
		defaults:      func(object *unstructured.Unstructured) { defaulting.Default(object.Object, c.schema) },
		prepareCreate: c.prepareCreate, validate: c.validate,
		prepareUpdate: c.prepareUpdate, validateUpdate: c.validateUpdate,
		prepareStatus: c.prepareStatus, validateStatus: c.validateStatus,
		fields: c.fields,
	}
}

func (c custom) prepareCreate(_ Cluster, object *unstructured.Unstructured) {
	if c.hasStatus {
		delete(object.Object, "status")
	}
	object.SetGeneration(1)
}

// prepareUpdate raises the generation for any change outside metadata. That includes the status, unless it is a
// subresource.
func (c custom) prepareUpdate(_ Cluster, object, old *unstructured.Unstructured) {
	if c.hasStatus {
		copyField("status", object, old)
	}
	content := maps.Clone(object.Object)
	content["metadata"] = old.Object["metadata"]
	if !same(content, old.Object) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
}

// prepareStatus undoes all changes outside the status, even those to metadata.
func (custom) prepareStatus(_ Cluster, object, old *unstructured.Unstructured) {
	written := *object
	*object = *old.DeepCopy()
	object.SetManagedFields(written.GetManagedFields())
	copyField("status", object, &written)
}

func copyField(name string, to, from *unstructured.Unstructured) {
	if value, ok := from.Object[name]; ok {
		to.Object[name] = value
	} else {
		delete(to.Object, name)
	}
}

func (c custom) validate(object *unstructured.Unstructured) field.ErrorList {
	return c.validateUpdate(nil, object, nil)
}

func (c custom) validateUpdate(_ Cluster, object, old *unstructured.Unstructured) field.ErrorList {
	return slices.Concat(c.checkValues(object, old), c.validateScale(object),
		byField(objectmeta.Validate(context.Background(), nil, object.Object, c.schema, false)), c.validateLists(object, old))
}

func (c custom) validateStatus(_ Cluster, object, old *unstructured.Unstructured) field.ErrorList {
	return slices.Concat(c.checkStatus(object, old), c.validateScaleStatus(object), c.validateLists(object, old))
}

// validateLists refuses repeated keys, unless the old object has some too.
func (c custom) validateLists(object, old *unstructured.Unstructured) field.ErrorList {
	problems := listtype.ValidateListSetsAndMaps(nil, c.schema, object.Object)
	if len(problems) > 0 && old != nil && len(listtype.ValidateListSetsAndMaps(nil, c.schema, old.Object)) > 0 {
		return nil
	}
	return byField(problems)
}

func (c custom) fields(object *unstructured.Unstructured) fields.Set {
	set := fields.Set{}
	for _, selectable := range c.selectable {
		name := strings.TrimPrefix(selectable.JSONPath, ".")
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(name, ".")...)
		set[name] = ""
		if value != nil {
			set[name] = fmt.Sprint(value)
		}
	}
	return set
}

// finalizerWarnings warns about a custom object's new finalizers that have no domain. Built-in kinds refuse those.
func (k *Kind) finalizerWarnings(object Object, old []string) (warnings []string) {
	if !k.CustomResource() {
		return nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(object.GetFinalizers()))) {
		if !slices.Contains(old, name) && len(validateFinalizerDomain(metadataPath, name)) > 0 {
			advice := "prefer a domain-qualified finalizer name"
			if strings.Contains(name, ".") {
				advice += " including a path (/)"
			}
			warnings = append(warnings, fmt.Sprintf("metadata.finalizers: %q: %s to avoid accidental conflicts with other finalizer writers", name, advice))
		}
	}
	return warnings
}
