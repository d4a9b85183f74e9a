package kinds

import (
	"encoding/json"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
)

// An extension kind is read as a Go type, but written as the custom resource that it is on a real cluster. A Go type
// cannot tell a null, a missing field and an empty one apart, and the real server treats each differently.

// celRules takes the place of a CRD's CEL rules. For a new object, old is the object itself.
type celRules func(object, old *unstructured.Unstructured) field.ErrorList

func extensionRules[T Object](root structuralschema.Structural, cel celRules) hooks {
	return rules[T]{Traits: Traits{Extension: true, schema: &root, cel: cel}}.erase()
}

// asCustom returns the custom kind that handles the writes of an extension kind.
func (k *Kind) asCustom() *Kind {
	written := custom{schema: k.schema, hasStatus: k.status != nil}.rules(k.GroupResource())
	written.cel = k.cel
	names := apiextensionsv1.CustomResourceDefinitionNames{Plural: k.Resource, Kind: k.Kind, ListKind: k.Kind + "List"}
	untyped := untypedKind(k.GroupVersion(), &Untyped{Names: names, Schema: k.schema, Versions: []string{k.Version}}, written.erase())
	untyped.Namespaced, untyped.Subresources = k.Namespaced, k.Subresources
	return untyped
}

// ForWrites returns the kind whose rules and encoding a write uses. That is k itself, unless k is an extension.
func (k *Kind) ForWrites() *Kind {
	if k.Extension {
		return k.written
	}
	return k
}

// FromGoType converts an object of an extension kind for a write. A required string that is empty is left out, because
// that is how a manifest without the field arrives.
func (k *Kind) FromGoType(object Object) (Object, error) {
	converted, err := k.written.Unstructure(k.WithTypeMeta(object))
	if err != nil {
		return nil, err
	}
	dropEmptyRequired(converted.(*unstructured.Unstructured).Object, *k.schema)
	return converted, nil
}

func dropEmptyRequired(content map[string]any, schema structuralschema.Structural) {
	for name, property := range schema.Properties {
		if inner, ok := content[name].(map[string]any); ok {
			dropEmptyRequired(inner, property)
		} else if content[name] == "" && slices.Contains(schema.ValueValidation.Required, name) {
			delete(content, name)
		}
	}
}

// ToGoType converts a written object of an extension kind for its readers.
func (k *Kind) ToGoType(object Object) (Object, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	typed := k.New()
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(data, typed); err != nil {
		return nil, fmt.Errorf("reading a %s: %w", k.Kind, err)
	}
	typed.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	return typed, nil
}

// checkCEL adds the problems that the CEL rules find. The real server skips those rules if the object's shape is wrong.
func (k *Kind) checkCEL(found field.ErrorList, object, old Object) field.ErrorList {
	if k.cel == nil {
		return found
	}
	blocking := []field.ErrorType{field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong,
		field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid}
	for _, problem := range found {
		reworded := *problem
		reword(&reworded)
		if slices.Contains(blocking, reworded.Type) {
			return append(found, field.Invalid(nil, nil,
				"some validation rules were not checked because the object was invalid; correct the existing errors to complete validation"))
		}
	}
	written := object.(*unstructured.Unstructured)
	if old == nil {
		return append(found, k.cel(written, written)...)
	}
	stored := old.(*unstructured.Unstructured)
	return append(found, withoutInherited(k.cel(written, stored), func() field.ErrorList { return k.cel(stored, stored) })...)
}

type properties = map[string]structuralschema.Structural

func objectSchema(fields properties, required ...string) structuralschema.Structural {
	return structuralschema.Structural{
		Generic: structuralschema.Generic{Type: "object"}, Properties: fields,
		ValueValidation: &structuralschema.ValueValidation{Required: required},
	}
}

func scalarSchema(typeName, format string) structuralschema.Structural {
	return structuralschema.Structural{
		Generic: structuralschema.Generic{Type: typeName}, ValueValidation: &structuralschema.ValueValidation{Format: format},
	}
}

func objectOfStrings(names ...string) structuralschema.Structural {
	fields := properties{}
	for _, name := range names {
		fields[name] = scalarSchema("string", "")
	}
	return objectSchema(fields)
}

func quantitySchema() structuralschema.Structural {
	const number = `(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))`
	quantity := scalarSchema("", "")
	quantity.XIntOrString = true
	quantity.ValueValidation.Pattern = `^` + number + `(([KMGTPE]i)|[numkMGTPE]|([eE]` + number + `))?$`
	return quantity
}
