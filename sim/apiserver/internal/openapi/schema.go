package openapi

import (
	"reflect"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/kube-openapi/pkg/util"
)

// definition is a JSON schema, in the subset that both versions of OpenAPI share.
type definition struct {
	Ref                  string                 `json:"$ref,omitempty"`
	AllOf                []*definition          `json:"allOf,omitempty"`
	Description          string                 `json:"description,omitempty"`
	Type                 string                 `json:"type,omitempty"`
	Format               string                 `json:"format,omitempty"`
	Items                *definition            `json:"items,omitempty"`
	Properties           map[string]*definition `json:"properties,omitempty"`
	AdditionalProperties *definition            `json:"additionalProperties,omitempty"`
	PatchStrategy        string                 `json:"x-kubernetes-patch-strategy,omitempty"`
	PatchMergeKey        string                 `json:"x-kubernetes-patch-merge-key,omitempty"`
	IntOrString          bool                   `json:"x-kubernetes-int-or-string,omitempty"`
	AnyFields            bool                   `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
	Kinds                []kindName             `json:"x-kubernetes-group-version-kind,omitempty"`
}

type kindName struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// definitions collects the schemas of Go types, by name.
type definitions struct {
	v3     bool
	byName map[string]*definition
}

func nameOf(goType reflect.Type) string {
	return util.ToRESTFriendlyName(goType.PkgPath() + "." + goType.Name())
}

func (d definitions) of(goType reflect.Type) *definition {
	switch goType.Kind() {
	case reflect.Pointer:
		return d.of(goType.Elem())
	case reflect.Struct:
		d.define(goType)
		if d.v3 {
			return &definition{Ref: "#/components/schemas/" + nameOf(goType)}
		}
		return &definition{Ref: "#/definitions/" + nameOf(goType)}
	case reflect.Map:
		return &definition{Type: "object", AdditionalProperties: d.of(goType.Elem())}
	case reflect.Slice:
		if goType.Elem().Kind() == reflect.Uint8 {
			return &definition{Type: "string", Format: "byte"}
		}
		return &definition{Type: "array", Items: d.of(goType.Elem())}
	case reflect.Bool:
		return &definition{Type: "boolean"}
	case reflect.Int32, reflect.Int64:
		return &definition{Type: "integer", Format: goType.Kind().String()}
	default:
		return &definition{Type: "string"}
	}
}

// ofUntyped describes a custom kind. In OpenAPI 2 it has no fields, because kubectl would refuse the unknown fields
// that the schema allows.
func (d definitions) ofUntyped(schema *structuralschema.Structural) *definition {
	if schema == nil || !d.v3 {
		return &definition{Type: "object"}
	}
	defined := &definition{
		Type: schema.Type, Description: schema.Description, Properties: map[string]*definition{},
		IntOrString: schema.XIntOrString, AnyFields: schema.XPreserveUnknownFields,
	}
	for name, property := range schema.Properties {
		defined.Properties[name] = d.ofUntyped(&property)
	}
	if schema.Items != nil {
		defined.Items = d.ofUntyped(schema.Items)
	}
	if schema.AdditionalProperties != nil {
		defined.AdditionalProperties = d.ofUntyped(schema.AdditionalProperties.Structural)
	}
	return defined
}

// scalar is a struct that is written as one value, such as a quantity or a time.
type scalar interface {
	OpenAPISchemaType() []string
	OpenAPISchemaFormat() string
}

func (d definitions) define(goType reflect.Type) {
	if d.byName[nameOf(goType)] != nil {
		return
	}
	defined := &definition{Type: "object", Description: docsOf(goType)[""], Properties: map[string]*definition{}}
	d.byName[nameOf(goType)] = defined
	if value, ok := reflect.New(goType).Interface().(scalar); ok {
		defined.Type, defined.Format = value.OpenAPISchemaType()[0], value.OpenAPISchemaFormat()
		return
	}
	d.addFields(defined, goType)
}

func (d definitions) addFields(defined *definition, goType reflect.Type) {
	docs := docsOf(goType)
	for field := range goType.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			d.addFields(defined, field.Type)
		case name != "" && name != "-":
			property := d.of(field.Type)
			if d.v3 && property.Ref != "" {
				// OpenAPI 3 ignores any keys beside a $ref.
				property = &definition{AllOf: []*definition{property}}
			}
			property.Description = docs[name]
			property.PatchStrategy, property.PatchMergeKey = field.Tag.Get("patchStrategy"), field.Tag.Get("patchMergeKey")
			defined.Properties[name] = property
		}
	}
}

func docsOf(goType reflect.Type) map[string]string {
	if documented, ok := reflect.New(goType).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		return documented.SwaggerDoc()
	}
	return nil
}
