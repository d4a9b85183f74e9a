package apiserver_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/sim/apiserver"
)

const (
	claimsPath  = "/api/v1/namespaces/default/persistentvolumeclaims"
	claimBody   = `{"metadata":{"name":"data"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`
	acceptTable = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"
)

// testServer is a server on a loopback port. The clock of its tables is an hour ahead, so objects are an hour old.
type testServer struct {
	*testing.T
	config *rest.Config
	client kubernetes.Interface
}

type anHourAhead struct{ apiserver.Transport }

func (anHourAhead) Now() time.Time { return time.Now().Add(time.Hour) }

func newTestServer(t *testing.T, contentType string) testServer {
	server := apiserver.New()
	listener := httptest.NewServer(server.Handler(anHourAhead{server.Transport()}))
	t.Cleanup(listener.Close)
	config := &rest.Config{Host: listener.URL, QPS: -1,
		ContentConfig: rest.ContentConfig{ContentType: contentType, AcceptContentTypes: contentType}}
	return testServer{t, config, kubernetes.NewForConfigOrDie(config)}
}

func (s testServer) open(method, path, accept, body string) (code int, contentType string, answer io.Reader) {
	request, err := http.NewRequestWithContext(s.Context(), method, s.config.Host+path, strings.NewReader(body))
	require.NoError(s, err)
	request.Header.Set("Accept", accept)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	s.Cleanup(func() { _ = response.Body.Close() })
	return response.StatusCode, response.Header.Get("Content-Type"), response.Body
}

func (s testServer) post(path, body string) {
	code, _, answer := s.open(http.MethodPost, path, "", body)
	text, err := io.ReadAll(answer)
	require.NoError(s, err)
	require.Equal(s, http.StatusCreated, code, "%s", text)
}

func TestHTTPClientAndInformerInEachEncoding(t *testing.T) {
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(contentType, func(t *testing.T) {
			s, ctx := newTestServer(t, contentType), t.Context()
			_, answered, _ := s.open(http.MethodGet, claimsPath, contentType, "")
			assert.Equal(t, contentType, answered)

			factory, seen := informers.NewSharedInformerFactory(s.client, 0), make(chan string, 3)
			_, err := factory.Core().V1().ConfigMaps().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
				AddFunc:    func(object any) { seen <- "added " + object.(*corev1.ConfigMap).Data["a"] },
				UpdateFunc: func(_, object any) { seen <- "updated " + object.(*corev1.ConfigMap).Data["a"] },
				DeleteFunc: func(any) { seen <- "deleted" },
			})
			require.NoError(t, err)
			factory.Start(ctx.Done())
			t.Cleanup(factory.Shutdown)
			factory.WaitForCacheSync(ctx.Done())

			configs := s.client.CoreV1().ConfigMaps("default")
			config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Data: map[string]string{"a": "1"}}
			for _, dryRun := range [][]string{{metav1.DryRunAll}, nil} {
				_, err = configs.Create(ctx, config, metav1.CreateOptions{DryRun: dryRun})
				require.NoError(t, err)
			}
			_, err = configs.Create(ctx, config, metav1.CreateOptions{})
			require.EqualError(t, err, `configmaps "c" already exists`)
			config.Data["a"] = "2"
			_, err = configs.Update(ctx, config, metav1.UpdateOptions{})
			require.NoError(t, err)
			require.NoError(t, configs.Delete(ctx, "c", metav1.DeleteOptions{}))
			assert.Equal(t, []string{"added 1", "updated 2", "deleted"}, []string{<-seen, <-seen, <-seen})
		})
	}
}

func TestHTTPWatchSendsInitialEventsAndTimesOut(t *testing.T) {
	s := newTestServer(t, runtime.ContentTypeProtobuf)
	s.post(claimsPath, claimBody)
	stream, err := s.client.CoreV1().PersistentVolumeClaims("default").Watch(t.Context(), metav1.ListOptions{
		SendInitialEvents: new(true), AllowWatchBookmarks: true,
		ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, TimeoutSeconds: new(int64(1)),
	})
	require.NoError(t, err)
	var seen []watch.EventType
	for event := range stream.ResultChan() {
		seen = append(seen, event.Type)
	}
	assert.Equal(t, []watch.EventType{watch.Added, watch.Bookmark}, seen)
}

func TestHTTPMetadataOnly(t *testing.T) {
	s := newTestServer(t, "")
	s.post(claimsPath, claimBody)
	claims := metadata.NewForConfigOrDie(s.config).Resource(corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")).Namespace("default")
	one, err := claims.Get(t.Context(), "data", metav1.GetOptions{})
	require.NoError(t, err)
	list, err := claims.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, list.Items, 1)
	assert.Equal(t, one.ObjectMeta, list.Items[0].ObjectMeta)
	stream, err := claims.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Equal(t, one.ObjectMeta, (<-stream.ResultChan()).Object.(*metav1.PartialObjectMetadata).ObjectMeta)
}

func TestHTTPDiscoveryAndOpenAPI(t *testing.T) {
	discovery := newTestServer(t, "").client.Discovery()
	version, err := discovery.ServerVersion()
	require.NoError(t, err)
	assert.Equal(t, "34", version.Minor)
	groups, lists, err := discovery.ServerGroupsAndResources()
	require.NoError(t, err)
	assert.Len(t, lists, len(groups)+1, "only autoscaling has two versions")

	old, err := discovery.OpenAPISchema()
	require.NoError(t, err)
	assert.Len(t, old.Paths.Path, len(apiserver.New().Resources()))

	core, err := openapi3.NewRoot(discovery.OpenAPIV3()).GVSpec(schema.GroupVersion{Version: "v1"})
	require.NoError(t, err)
	schemas := core.Components.Schemas
	spec, _, err := strategicpatch.PatchMetaFromOpenAPIV3{SchemaList: schemas,
		Schema: schemas["io.k8s.api.core.v1.Pod"]}.LookupPatchMetadataForStruct("spec")
	require.NoError(t, err)
	_, containers, err := spec.LookupPatchMetadataForSlice("containers")
	require.NoError(t, err)
	assert.Equal(t, "name", containers.GetPatchMergeKey())
}

func TestHTTPTables(t *testing.T) {
	s := newTestServer(t, "")
	s.post(claimsPath, claimBody)
	var table metav1.Table
	_, _, answer := s.open(http.MethodGet, claimsPath, acceptTable, "")
	require.NoError(t, json.NewDecoder(answer).Decode(&table))
	require.Len(t, table.Rows, 1)
	assert.Equal(t, []any{"data", "Pending", "", "", "", "", "<unset>", "60m", "Filesystem"}, table.Rows[0].Cells)
	assert.Equal(t, metav1.TableColumnDefinition{Name: "VolumeMode", Type: "string", Priority: 1}, table.ColumnDefinitions[8])
	assert.Contains(t, string(table.Rows[0].Object.Raw), `"kind":"PartialObjectMetadata"`)

	_, _, answer = s.open(http.MethodGet, claimsPath+"?watch=true&includeObject=Object", acceptTable, "")
	require.NoError(t, s.client.CoreV1().PersistentVolumeClaims("default").Delete(t.Context(), "data", metav1.DeleteOptions{}))
	var first, second struct{ Object metav1.Table }
	events := json.NewDecoder(answer)
	require.NoError(t, events.Decode(&first))
	require.NoError(t, events.Decode(&second))
	assert.Equal(t, table.ColumnDefinitions, first.Object.ColumnDefinitions)
	assert.Empty(t, second.Object.ColumnDefinitions)
	assert.Equal(t, "Terminating", second.Object.Rows[0].Cells[1])
	assert.Contains(t, string(second.Object.Rows[0].Object.Raw), `"kind":"PersistentVolumeClaim"`)
}

func TestHTTPScale(t *testing.T) {
	s, ctx := newTestServer(t, runtime.ContentTypeProtobuf), t.Context()
	s.post("/apis/apps/v1/namespaces/default/statefulsets", `{"metadata":{"name":"db"},"spec":{"selector":{"matchLabels":{"app":"db"}},
		"template":{"metadata":{"labels":{"app":"db"}},"spec":{"containers":[{"name":"db","image":"db"}]}}}}`)
	sets := s.client.AppsV1().StatefulSets("default")
	scale, err := sets.GetScale(ctx, "db", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "app=db", scale.Status.Selector)
	scale.Spec.Replicas = 3
	_, err = sets.UpdateScale(ctx, "db", scale, metav1.UpdateOptions{})
	require.NoError(t, err)
	_, err = sets.UpdateScale(ctx, "db", scale, metav1.UpdateOptions{})
	assert.True(t, apierrors.IsConflict(err), "a stale version gave %v", err)

	patch := func(body string) error {
		return s.client.AppsV1().RESTClient().Patch(types.MergePatchType).Namespace("default").Resource("statefulsets").Name("db").
			SubResource("scale").Body([]byte(body)).Do(ctx).Error()
	}
	require.ErrorContains(t, patch(`{"spec":{"replicas":-1}}`), `Scale.autoscaling "db" is invalid`)
	require.NoError(t, patch(`{"spec":{"replicas":5}}`))
	set, err := sets.Get(ctx, "db", metav1.GetOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 5, *set.Spec.Replicas)
	assert.EqualValues(t, 3, set.Generation)
}

func TestHTTPStatusCodes(t *testing.T) {
	s := newTestServer(t, "")
	for _, test := range []struct {
		method, path, accept, body string
		code                       int
	}{
		{"GET", "/healthz", "", "", 200},
		{"GET", "/livez", "", "", 200},
		{"GET", "/readyz", "", "", 200},
		{"GET", "/apis/storage.k8s.io", "", "", 200},
		{"GET", "/apis/storage.k8s.io/v1/", "", "", 200},
		{"GET", claimsPath, "application/yaml", "", 200},
		{"GET", "/apis/storage.k8s.io/v9", "", "", 404},
		{"GET", "/api/v1/nothing", acceptTable, "", 404},
		{"GET", claimsPath, "text/html", "", 406},
		{"GET", claimsPath, "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io", "", 406},
		{"GET", claimsPath + "?includeObject=All", acceptTable, "", 400},
		{"POST", claimsPath + "?fieldValidation=Strict", "", strings.Replace(claimBody, "accessModes", "acessModes", 1), 400},
		{"POST", claimsPath, "", strings.Repeat(" ", 3<<20) + claimBody, 413},
	} {
		code, _, _ := s.open(test.method, test.path, test.accept, test.body)
		assert.Equal(t, test.code, code, "%s %s as %q", test.method, test.path, test.accept)
	}
}

func TestHTTPStuckWatcherStallsNobody(t *testing.T) {
	const path, count = "/api/v1/namespaces/default/configmaps", 40
	s := newTestServer(t, runtime.ContentTypeProtobuf)
	s.open(http.MethodGet, path+"?watch=true", "", "")
	stream, err := s.client.CoreV1().ConfigMaps("default").Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	// Together these are more than a socket's buffers hold.
	for i := range count {
		name := fmt.Sprint("c", i)
		s.post(path, fmt.Sprintf(`{"metadata":{"name":%q},"data":{"a":%q}}`, name, strings.Repeat("x", 1<<19)))
		assert.Equal(t, name, (<-stream.ResultChan()).Object.(*corev1.ConfigMap).Name)
	}
}
