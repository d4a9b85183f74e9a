package kinds

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/lru"

	"github.com/csisim/csisim/internal/memo"
)

// Nearly all of a CRD is its schemas, and a write converts the CRD to its Go type and back several times. So each schema
// is converted once, and then shared by all the objects and servers that have it. Nothing may change one in place.

// sharedSchema is the field "schema" of one version of a CRD.
type sharedSchema struct {
	// content is nil if the schema is malformed or has unknown fields.
	content map[string]any
	typed   *apiextensionsv1.CustomResourceValidation
}

var (
	schemasByJSON = memo.New[sharedSchema](16 << 20)
	// schemasByAddress saves encoding a schema that is already the shared one.
	schemasByAddress = lru.New(200)
)

func shareSchema(content map[string]any) sharedSchema {
	if known, ok := schemasByAddress.Get(reflect.ValueOf(content).UnsafePointer()); ok {
		return known.(sharedSchema)
	}
	encoded, err := json.Marshal(content)
	if err != nil {
		return sharedSchema{}
	}
	shared := schemasByJSON.Get(func() sharedSchema {
		typed := &apiextensionsv1.CustomResourceValidation{}
		if unknown, err := reshape(&content, typed); err != nil || len(unknown) > 0 {
			return sharedSchema{}
		}
		// A client reads a bound such as 10 as an integer, although the Go type has a float.
		var asRead map[string]any
		pruned, _ := json.Marshal(content) // It came from an API type.
		_ = utiljson.Unmarshal(pruned, &asRead)
		return sharedSchema{asRead, typed}
	}, encoded)
	if shared.content != nil {
		schemasByAddress.Add(reflect.ValueOf(shared.content).UnsafePointer(), shared)
	}
	return shared
}

// splitSchemas returns a CRD's content without the schemas that can be shared, and those by the index of their version.
func splitSchemas(content map[string]any) (rest map[string]any, schemas map[int]sharedSchema) {
	spec, _ := content["spec"].(map[string]any)
	versions, _ := spec["versions"].([]any)
	if len(versions) == 0 {
		return content, nil
	}
	rest, spec, versions, schemas = maps.Clone(content), maps.Clone(spec), slices.Clone(versions), map[int]sharedSchema{}
	rest["spec"], spec["versions"] = spec, versions
	for i, each := range versions {
		version, _ := each.(map[string]any)
		schema, _ := version["schema"].(map[string]any)
		if shared := shareSchema(schema); schema != nil && shared.content != nil {
			version = maps.Clone(version)
			delete(version, "schema")
			versions[i], schemas[i] = version, shared
		}
	}
	return rest, schemas
}

// joinSchemas undoes splitSchemas, in content that has been made from the Go type.
func joinSchemas(content map[string]any, schemas map[int]sharedSchema) {
	for i, schema := range schemas {
		content["spec"].(map[string]any)["versions"].([]any)[i].(map[string]any)["schema"] = schema.content
	}
}

func typedDefinition(content map[string]any) *Definition {
	var definition Definition
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &definition) // It has been pruned.
	return &definition
}

// AsDefinition returns a typed copy of a CRD, which shares its schemas. The object must have been pruned.
func AsDefinition(object Object) *Definition {
	rest, schemas := splitSchemas(object.(*unstructured.Unstructured).Object)
	definition := typedDefinition(rest)
	for i, schema := range schemas {
		definition.Spec.Versions[i].Schema = schema.typed
	}
	return definition
}

// EditedDefinition returns a CRD after an edit of its Go type. The edit need not see the schemas, and must keep the list
// of versions.
func EditedDefinition(object Object, edit func(*Definition)) *unstructured.Unstructured {
	rest, schemas := splitSchemas(object.(*unstructured.Unstructured).Object)
	definition := typedDefinition(rest)
	edit(definition)
	edited, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(definition) // API types always convert.
	joinSchemas(edited, schemas)
	return &unstructured.Unstructured{Object: edited}
}

func pruneDefinition(object *unstructured.Unstructured) (unknown []error, err error) {
	rest, schemas := splitSchemas(object.Object)
	if unknown, err = reshape(&rest, &Definition{}); err == nil {
		joinSchemas(rest, schemas)
		object.Object = rest
	}
	return unknown, err
}

// storedDefinitions saves parsing a CRD that another server has stored too.
var storedDefinitions = memo.New[decoded](16 << 20)

type decoded struct {
	object Object
	err    error
}

func (k *Kind) decodeDefinition(encoded []byte) (Object, error) {
	stored := storedDefinitions.Get(func() decoded {
		object, err := k.decodeUntyped(encoded)
		return decoded{object, err}
	}, encoded)
	if stored.err != nil {
		return nil, stored.err
	}
	// The caller may change all but the schemas.
	return EditedDefinition(stored.object, func(*Definition) {}), nil
}
