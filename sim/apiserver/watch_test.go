package apiserver_test

import (
	"fmt"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/sim/apiserver"
)

// subscribe returns a line for each event.
func subscribe(t *testing.T, server *apiserver.Server, options metav1.ListOptions) (seen *[]string, stop func()) {
	seen = new([]string)
	stop, err := server.Subscribe(apiserver.Request{Resource: claims, ListOptions: options}, func(event watch.Event) {
		*seen = append(*seen, fmt.Sprint(event.Type, " ", event.Object.(metav1.Object).GetName()))
	})
	require.NoError(t, err)
	return seen, stop
}

func TestWhereAWatchStarts(t *testing.T) {
	server := apiserver.New()
	first := createClaim(t, server, newClaim("b"))
	createClaim(t, server, newClaim("a"))

	fresh, stop := subscribe(t, server, metav1.ListOptions{})
	resumed, _ := subscribe(t, server, metav1.ListOptions{ResourceVersion: first.ResourceVersion})
	streamed, _ := subscribe(t, server, metav1.ListOptions{
		SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true,
	})
	stop()
	removeClaim(t, server, "a")

	assert.Equal(t, []string{"ADDED a", "ADDED b"}, *fresh)
	assert.Equal(t, []string{"ADDED a", "MODIFIED a", "DELETED a"}, *resumed)
	assert.Equal(t, []string{"ADDED a", "ADDED b", "BOOKMARK ", "MODIFIED a", "DELETED a"}, *streamed)
}

func TestHistoryExpiresButOpenWatchesDropNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writes = 2500
		server, client := start()
		old := metav1.ListOptions{ResourceVersion: createClaim(t, server, newClaim("a")).ResourceVersion}
		lagging, err := client.CoreV1().PersistentVolumeClaims("default").Watch(t.Context(), old)
		require.NoError(t, err)
		defer lagging.Stop()
		for i := range writes {
			require.NoError(t, patchClaim(server, "a", fmt.Sprintf(`{"metadata":{"labels":{"n":"%d"}}}`, i)).Err)
		}

		_, err = client.CoreV1().PersistentVolumeClaims("default").Watch(t.Context(), old)
		assert.True(t, apierrors.IsResourceExpired(err))
		assert.ErrorContains(t, err, "too old resource version: "+old.ResourceVersion)
		for i := range writes {
			require.Equal(t, fmt.Sprint(i), (<-lagging.ResultChan()).Object.(*corev1.PersistentVolumeClaim).Labels["n"])
		}
	})
}

func TestInformerFollowsTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := start()
		createClaim(t, server, newClaim("a"))
		factory := informers.NewSharedInformerFactory(client, 0)
		informer := factory.Core().V1().PersistentVolumeClaims().Informer()
		factory.Start(t.Context().Done())
		synctest.Wait()
		assert.Equal(t, []string{"default/a"}, informer.GetStore().ListKeys())

		createClaim(t, server, newClaim("b"))
		removeClaim(t, server, "a")
		synctest.Wait()
		assert.Equal(t, []string{"default/b"}, informer.GetStore().ListKeys())
	})
}

func TestRealClientOverHTTP(t *testing.T) {
	server := apiserver.New()
	listener := httptest.NewServer(server.Handler(server.Transport()))
	defer listener.Close()
	client, err := kubernetes.NewForConfig(&rest.Config{Host: listener.URL})
	require.NoError(t, err)
	api := client.CoreV1().PersistentVolumeClaims("default")
	stream, err := api.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer stream.Stop()

	claim, err := api.Create(t.Context(), newClaim("a"), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, watch.Event{Type: watch.Added, Object: claim}, <-stream.ResultChan())
	assert.True(t, apierrors.IsConflict(api.Delete(t.Context(), "a", *metav1.NewPreconditionDeleteOptions("other"))))
}
