package kinds

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	strictjson "sigs.k8s.io/json"
)

// Pruning and value validation call upstream's code. Defaulting follows
// k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting/algorithm.go, and the wording of errors follows
// k8s.io/apiextensions-apiserver/pkg/apiserver/validation/validation.go. Those two are not imported, because their
// packages depend on CEL and on most of the real server.

func structuralOf(props *apiextensionsv1.JSONSchemaProps) (*structuralschema.Structural, error) {
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(props, &internal, nil); err != nil {
		return nil, err
	}
	return structuralschema.NewStructural(&internal)
}

// Prune drops the unknown fields of an untyped object, and returns a strict decoding error for each. It also drops the
// nulls that the schema does not allow.
func (k *Kind) Prune(object Object) (unknown []error, err error) {
	content := object.(*unstructured.Unstructured)
	if k.GroupVersionResource == Definitions {
		return reshape(&content.Object, &Definition{})
	}
	if unknown, err = reshapeMetadata(content); err != nil {
		return nil, err
	}
	options := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	for _, path := range pruning.PruneWithOptions(content.Object, k.Untyped.Schema, true, options) {
		unknown = append(unknown, fmt.Errorf("unknown field %q", path))
	}
	pruneNulls(content.Object, k.Untyped.Schema)
	return unknown, nil
}

// reshape converts content to a Go type and back, which drops what the type does not have.
func reshape[T any](content *map[string]any, typed *T) (unknown []error, err error) {
	data, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	if unknown, err = strictjson.UnmarshalStrict(data, typed); err != nil {
		return nil, err
	}
	*content, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return unknown, err
}

func reshapeMetadata(object *unstructured.Unstructured) (unknown []error, err error) {
	metadata, ok := object.Object["metadata"].(map[string]any)
	if !ok && object.Object["metadata"] != nil {
		return nil, errors.New("metadata is not an object")
	}
	unknown, err = reshape(&metadata, &metav1.ObjectMeta{})
	for _, problem := range unknown {
		if located, ok := errors.AsType[strictjson.FieldError](problem); ok {
			located.SetFieldPath("metadata." + located.FieldPath())
		}
	}
	object.Object["metadata"] = metadata
	return unknown, err
}

// pruneNulls drops each null field that is not nullable and has no default.
func pruneNulls(value any, schema *structuralschema.Structural) {
	if schema == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			pruneNulls(item, schema.Items)
		}
	case map[string]any:
		for name := range value {
			inner := schemaOfField(schema, name)
			if value[name] == nil && inner != nil && !inner.Nullable && inner.Default.Object == nil {
				delete(value, name)
			}
			pruneNulls(value[name], inner)
		}
	}
}

// applyDefaults fills in the schema's defaults. A default also replaces a null that the schema does not allow.
func applyDefaults(value any, schema *structuralschema.Structural) {
	if schema == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for i := range value {
			if value[i] == nil && schema.Items != nil && !schema.Items.Nullable {
				value[i] = runtime.DeepCopyJSONValue(schema.Items.Default.Object)
			}
			applyDefaults(value[i], schema.Items)
		}
	case map[string]any:
		for name, property := range schema.Properties {
			if _, set := value[name]; !set && property.Default.Object != nil {
				value[name] = runtime.DeepCopyJSONValue(property.Default.Object)
			}
		}
		for name := range value {
			inner := schemaOfField(schema, name)
			if value[name] == nil && inner != nil && !inner.Nullable {
				value[name] = runtime.DeepCopyJSONValue(inner.Default.Object)
			}
			applyDefaults(value[name], inner)
		}
	}
}

func schemaOfField(schema *structuralschema.Structural, name string) *structuralschema.Structural {
	if property, ok := schema.Properties[name]; ok {
		return &property
	}
	if schema.AdditionalProperties != nil {
		return schema.AdditionalProperties.Structural
	}
	return nil
}

// validateValues returns the schema's errors sorted by field. The real server returns them in map order.
func validateValues(path *field.Path, content any, schema *structuralschema.Structural) field.ErrorList {
	rules := schema.ToKubeOpenAPI()
	allowIntOrString(rules)
	var problems field.ErrorList
	for _, err := range validate.NewSchemaValidator(rules, nil, "", strfmt.Default).Validate(content).Errors {
		// For a fraction in an integer field, 1.34 reports only the wrong type.
		if !strings.HasPrefix(err.Error(), "Checked value must be of type integer (default format)") {
			problems = append(problems, asFieldError(path, err))
		}
	}
	slices.SortStableFunc(problems, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	return problems
}

func allowIntOrString(schema *spec.Schema) {
	if either, _ := schema.Extensions.GetBool("x-kubernetes-int-or-string"); either {
		schema.Type = spec.StringOrArray{"integer", "string"}
	}
	for name, property := range schema.Properties {
		allowIntOrString(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		allowIntOrString(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		allowIntOrString(schema.AdditionalProperties.Schema)
	}
}

func asFieldError(path *field.Path, err error) *field.Error {
	broken, ok := errors.AsType[*openapierrors.Validation](err)
	if !ok {
		return field.Invalid(path, "", err.Error())
	}
	if name := strings.TrimPrefix(broken.Name, "."); name != "" {
		path = path.Child(name)
	}
	value := broken.Value
	if value == nil {
		value = ""
	}
	count, _ := value.(int64)
	limit, _ := broken.Valid.(int64)
	switch broken.Code() {
	case openapierrors.RequiredFailCode:
		return field.Required(path, "")
	case openapierrors.InvalidTypeCode:
		return field.TypeInvalid(path, value, err.Error())
	case openapierrors.TooLongFailCode:
		return field.TooLong(path, "", int(limit))
	case openapierrors.MaxItemsFailCode, openapierrors.TooManyPropertiesCode:
		return field.TooMany(path, int(count), int(limit))
	case openapierrors.EnumFailCode:
		supported := make([]string, len(broken.Values))
		for i, each := range broken.Values {
			supported[i] = fmt.Sprint(each)
		}
		return field.NotSupported(path, broken.Value, supported)
	}
	return field.Invalid(path, value, err.Error())
}
