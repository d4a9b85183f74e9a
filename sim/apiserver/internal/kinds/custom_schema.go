package kinds

import (
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"
)

// Pruning follows k8s.io/apiextensions-apiserver/pkg/apiserver/customresource_handler.go, and calls upstream's code.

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
		return pruneDefinition(content)
	}
	if unknown, err = reshapeMetadata(content); err != nil {
		return nil, err
	}
	options := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
	for _, path := range pruning.PruneWithOptions(content.Object, k.Untyped.Schema, true, options) {
		unknown = append(unknown, fmt.Errorf("unknown field %q", path))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(content.Object, k.Untyped.Schema)
	malformed, paths := objectmeta.CoerceWithOptions(nil, content.Object, k.Untyped.Schema, false,
		objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if malformed != nil {
		return nil, malformed
	}
	for _, path := range paths {
		unknown = append(unknown, fmt.Errorf("unknown field %q", path))
	}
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
