package apiserver_test

import (
	"encoding/json"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/sim/apiserver"
)

var definitions = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

func definitionOf(kind, plural string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensionsv1.ClusterScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
				AdditionalPrinterColumns: []apiextensionsv1.CustomResourceColumnDefinition{{Name: "Size",
					Type: "integer", JSONPath: ".size"}},
			}},
		},
	}
}

func TestACustomKindLeavesBuiltInNamesAlone(t *testing.T) {
	server := apiserver.New()
	require.NoError(t, server.Do(apiserver.Request{Verb: apiserver.Create, Resource: definitions,
		Object: definitionOf("Service", "services")}).Err)
	builtIn, _ := server.Lookup("service")
	assert.False(t, builtIn.Custom)
	custom, ok := server.Lookup("services.example.com")
	require.True(t, ok)
	assert.Equal(t, "service.example.com", custom.Short)
	_, shared := apiserver.New().Lookup("services.example.com")
	assert.False(t, shared, "another server must not see the definition")

	require.NoError(t, server.Do(apiserver.Request{Verb: apiserver.Delete, Resource: definitions, Name: "services.example.com"}).Err)
	_, ok = server.Lookup("services.example.com")
	assert.False(t, ok)
}

func TestADefinitionAsOtherClientsUseIt(t *testing.T) {
	server := apiserver.New()
	listener := httptest.NewServer(server.Handler(server.Transport()))
	defer listener.Close()
	types := runtime.NewScheme()
	require.NoError(t, apiextensionsv1.AddToScheme(types))
	client, err := rest.RESTClientFor(&rest.Config{Host: listener.URL, APIPath: "/apis", ContentConfig: rest.ContentConfig{
		GroupVersion: &apiextensionsv1.SchemeGroupVersion, ContentType: runtime.ContentTypeProtobuf,
		NegotiatedSerializer: serializer.NewCodecFactory(types).WithoutConversion(),
	}})
	require.NoError(t, err)
	var created apiextensionsv1.CustomResourceDefinition
	require.NoError(t, client.Post().Resource(definitions.Resource).Body(definitionOf("Widget",
		"widgets")).Do(t.Context()).Into(&created))
	assert.Equal(t, "WidgetList", created.Spec.Names.ListKind)

	widgets, _ := server.Lookup("widget")
	widget := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]string{"name": "a"}, "size": 7}}
	require.NoError(t, server.Do(apiserver.Request{Verb: apiserver.Create, Resource: widgets.GroupVersionResource,
		Object: widget}).Err)
	body, err := client.Get().AbsPath("/apis/example.com/v1/widgets").SetHeader("Accept",
		"application/json;as=Table;g=meta.k8s.io;v=v1").DoRaw(t.Context())
	require.NoError(t, err)
	var table metav1.Table
	require.NoError(t, json.Unmarshal(body, &table))
	require.Len(t, table.Rows, 1)
	assert.Equal(t, []any{"a", 7.0}, table.Rows[0].Cells)

	body, err = client.Get().AbsPath("/openapi/v3/apis/example.com/v1").DoRaw(t.Context())
	require.NoError(t, err)
	assert.Contains(t, string(body), "x-kubernetes-preserve-unknown-fields")
	assert.NotContains(t, string(body), "strategic-merge-patch", "kubectl would send one")
}
