package apiserver_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/sim/apiserver"
)

// Servers share what they have computed, and versions of an object share their parts. None of that may show. The tests
// run on a virtual clock, so that objects in two servers have the same timestamps.

// serverWithClaim has the claim "data", whose version is higher by the number of other claims.
func serverWithClaim(t *testing.T, others int) (server *apiserver.Server, version string) {
	server = apiserver.New()
	for i := range others {
		createClaim(t, server, newClaim(fmt.Sprint("other-", i)))
	}
	return server, createClaim(t, server, newClaim("data")).ResourceVersion
}

func TestAPatchThatAnotherServerHasAppliedGetsItsOwnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, firstVersion := serverWithClaim(t, 0)
		const labels = `"labels":{"a":"b"}`
		for others := range 3 {
			server, _ := serverWithClaim(t, others)
			err := patchClaim(server, "data", `{"metadata":{"resourceVersion":"`+firstVersion+`",`+labels+`}}`).Err
			assert.Equal(t, others > 0, apierrors.IsConflict(err), err)

			server, _ = serverWithClaim(t, others)
			labelled := patchClaim(server, "data", `{"metadata":{`+labels+`}}`)
			require.NoError(t, labelled.Err)
			claim := labelled.Object.(*corev1.PersistentVolumeClaim)
			assert.Equal(t, map[string]string{"a": "b"}, claim.Labels)
			assert.Equal(t, fmt.Sprint(server.Revision()), claim.ResourceVersion)
			claim.Labels["a"] = "changed by the caller"

			assert.Equal(t, []string{`unknown field "colour"`}, patchClaim(server, "data", `{"colour":"red"}`).Warnings)
		}
	})
}

func TestALargeTableStoresWhatASmallOneDoes(t *testing.T) {
	patches := []string{
		`{"metadata":{"labels":{"a":"%d"}}}`, `{"metadata":{"labels":null,"annotations":{"b":"%d"}}}`,
		`{"metadata":{"finalizers":["example.com/a","example.com/n%d"]}}`, `{"metadata":{"finalizers":["example.com/n%d"]}}`,
		`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"web","uid":"%d","controller":true}]}}`,
	}
	synctest.Test(t, func(t *testing.T) {
		small, _ := serverWithClaim(t, 0)
		large, _ := serverWithClaim(t, 250)
		random := rand.New(rand.NewPCG(1, 1))
		var stored, copies []runtime.Object
		for range 200 {
			patch := fmt.Sprintf(patches[random.IntN(len(patches))], random.IntN(3))
			want, got := patchClaim(small, "data", patch), patchClaim(large, "data", patch)
			require.NoError(t, got.Err)
			want.Object.(*corev1.PersistentVolumeClaim).ResourceVersion = got.Object.(*corev1.PersistentVolumeClaim).ResourceVersion
			require.Equal(t, want.Object, got.Object)
			for _, change := range got.Changes {
				stored, copies = append(stored, change.After), append(copies, change.After.DeepCopyObject())
			}
		}
		assert.Equal(t, copies, stored, "a later write must not change an earlier version")
	})
}

func TestChangingASchemaLeavesOtherServersAlone(t *testing.T) {
	widgets := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
	keepsSize := func(server *apiserver.Server) bool {
		widget := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"generateName": "w-"}, "size": int64(1)}}
		response := server.Do(apiserver.Request{Verb: apiserver.Create, Resource: widgets, Object: widget})
		require.NoError(t, response.Err)
		return response.Object.(*unstructured.Unstructured).Object["size"] != nil
	}
	install := func() (*apiserver.Server, *unstructured.Unstructured) {
		server := apiserver.New()
		request := apiserver.Request{Verb: apiserver.Create, Resource: definitions, Object: definitionOf("Widget", "widgets")}
		require.NoError(t, server.Do(request).Err)
		request.Verb, request.Name = apiserver.Get, "widgets.example.com"
		return server, server.Do(request).Object.(*unstructured.Unstructured)
	}
	earlier, _ := install()
	changed, definition := install()
	version := definition.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
	unstructured.RemoveNestedField(version, "schema", "openAPIV3Schema", "x-kubernetes-preserve-unknown-fields")
	require.NoError(t, changed.Do(apiserver.Request{Verb: apiserver.Update, Resource: definitions, Name: definition.GetName(), Object: definition}).Err)
	later, _ := install()

	assert.False(t, keepsSize(changed))
	assert.True(t, keepsSize(earlier))
	assert.True(t, keepsSize(later))
}

func TestAPatchIsRememberedForOneVersionOfAKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		meta := metav1.ObjectMeta{Name: "web"}
		for version, object := range map[string]runtime.Object{
			"v1": &autoscalingv1.HorizontalPodAutoscaler{ObjectMeta: meta}, "v2": &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: meta},
		} {
			server := apiserver.New()
			request := apiserver.Request{
				Verb: apiserver.Create, Namespace: "default", Object: object,
				Resource: schema.GroupVersionResource{Group: "autoscaling", Version: version, Resource: "horizontalpodautoscalers"},
			}
			require.NoError(t, server.Do(request).Err)
			request.Verb, request.Name, request.PatchType, request.Patch = apiserver.Patch, "web", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`)
			assert.IsType(t, object, server.Do(request).Object)
		}
	})
}

func TestAWholeNumberInASchemaIsReadAsAnInteger(t *testing.T) {
	definition := definitionOf("Widget", "widgets")
	definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Maximum = new(1e7)
	response := apiserver.New().Do(apiserver.Request{Verb: apiserver.Create, Resource: definitions, Object: definition})
	require.NoError(t, response.Err)
	assert.Contains(t, fmt.Sprint(response.Object), "maximum:10000000")
}
