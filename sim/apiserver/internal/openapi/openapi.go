// Package openapi builds OpenAPI documents from Go types, with only the parts that kubectl reads: fields with their
// descriptions and merge keys, and a PATCH operation that shows what the server supports. Required fields and enums are
// left out, because in Go they are only comments.
package openapi

import (
	"encoding/json"
	"path"
	"reflect"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/util"

	"github.com/csisim/csisim/sim/apiserver/internal/kinds"
)

type document struct {
	Swagger     string                 `json:"swagger,omitempty"`
	OpenAPI     string                 `json:"openapi,omitempty"`
	Info        map[string]string      `json:"info"`
	Paths       map[string]pathItem    `json:"paths"`
	Definitions map[string]*definition `json:"definitions,omitempty"`
	Components  components             `json:"components,omitzero"`
}

type components struct {
	Schemas map[string]*definition `json:"schemas"`
}

type pathItem struct {
	Patch operation `json:"patch"`
}

type operation struct {
	Kind        kindName            `json:"x-kubernetes-group-version-kind"`
	Parameters  []parameter         `json:"parameters"`
	Consumes    []types.PatchType   `json:"consumes,omitempty"`
	RequestBody requestBody         `json:"requestBody,omitzero"`
	Responses   map[string]response `json:"responses"`
}

type parameter struct {
	Name     string      `json:"name"`
	In       string      `json:"in"`
	Required bool        `json:"required,omitempty"`
	Type     string      `json:"type,omitempty"`
	Schema   *definition `json:"schema,omitempty"`
}

type requestBody struct {
	Content map[types.PatchType]struct{} `json:"content"`
}

type response struct {
	Description string `json:"description"`
}

// Path is where a group version is served, without the leading slash.
func Path(version schema.GroupVersion) string {
	if version.Group == "" {
		return path.Join("api", version.Version)
	}
	return path.Join("apis", version.Group, version.Version)
}

// V3 is the OpenAPI 3.0 document for some kinds, in JSON.
func V3(served []*kinds.Kind, release string) ([]byte, error) {
	paths, schemas := describe(served, true)
	return json.Marshal(document{OpenAPI: "3.0.0", Info: info(release), Paths: paths, Components: components{schemas}})
}

// V2 is the OpenAPI 2.0 document for some kinds, in JSON.
func V2(served []*kinds.Kind, release string) ([]byte, error) {
	paths, schemas := describe(served, false)
	return json.Marshal(document{Swagger: "2.0", Info: info(release), Paths: paths, Definitions: schemas})
}

// V2Protobuf is V2 as client-go asks for it.
func V2Protobuf(served []*kinds.Kind, release string) ([]byte, error) {
	text, err := V2(served, release)
	if err != nil {
		return nil, err
	}
	parsed, err := openapiv2.ParseDocument(text)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(parsed)
}

func info(release string) map[string]string {
	return map[string]string{"title": "Kubernetes", "version": release}
}

func describe(served []*kinds.Kind, v3 bool) (map[string]pathItem, map[string]*definition) {
	paths, schemas := map[string]pathItem{}, definitions{v3: v3, byName: map[string]*definition{}}
	for _, kind := range served {
		goType, name := reflect.TypeOf(kind.New()).Elem(), kindName(kind.GroupVersionKind())
		key := nameOf(goType)
		if kind.Untyped == nil {
			schemas.define(goType)
		} else {
			key = util.ToRESTFriendlyName(kind.GroupVersion().String() + "." + kind.Kind)
			schemas.byName[key] = schemas.ofUntyped(kind.Untyped.Schema)
		}
		schemas.byName[key].Kinds = []kindName{name}

		patch := operation{
			Kind: name, Responses: map[string]response{"200": {"OK"}},
			Parameters: []parameter{
				{Name: "dryRun", In: "query"}, {Name: "fieldManager", In: "query"}, {Name: "fieldValidation", In: "query"},
				{Name: "name", In: "path", Required: true},
			},
			Consumes: []types.PatchType{types.JSONPatchType, types.MergePatchType, types.StrategicMergePatchType,
				types.ApplyYAMLPatchType},
		}
		if kind.Untyped != nil || kind.Extension {
			patch.Consumes = []types.PatchType{types.JSONPatchType, types.MergePatchType, types.ApplyYAMLPatchType}
		}
		var scope string
		if kind.Namespaced {
			scope = "namespaces/{namespace}"
			patch.Parameters = append(patch.Parameters, parameter{Name: "namespace", In: "path", Required: true})
		}
		for i := range patch.Parameters {
			if v3 {
				patch.Parameters[i].Schema = &definition{Type: "string"}
			} else {
				patch.Parameters[i].Type = "string"
			}
		}
		if v3 {
			patch.RequestBody.Content = map[types.PatchType]struct{}{}
			for _, patchType := range patch.Consumes {
				patch.RequestBody.Content[patchType] = struct{}{}
			}
			patch.Consumes = nil
		}
		paths[path.Join("/", Path(kind.GroupVersion()), scope, kind.Resource, "{name}")] = pathItem{patch}
	}
	return paths, schemas.byName
}
