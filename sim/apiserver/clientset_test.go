package apiserver_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/csisim/csisim/sim/apiserver"
)

// blockingTransport holds every get until it is closed.
type blockingTransport struct {
	apiserver.Transport
	open chan struct{}
}

func (g blockingTransport) Do(ctx context.Context, request apiserver.Request) apiserver.Response {
	if request.Verb == apiserver.Get {
		<-g.open
	}
	return g.Transport.Do(ctx, request)
}

func TestBlockedCallDoesNotBlockAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := apiserver.New()
		transport := blockingTransport{server.Transport(), make(chan struct{})}
		client := server.Clientset(transport)
		blocked := make(chan error)
		go func() {
			_, err := client.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), "a", metav1.GetOptions{})
			blocked <- err
		}()
		synctest.Wait()

		_, err := client.CoreV1().PersistentVolumeClaims("default").Create(t.Context(), newClaim("a"), metav1.CreateOptions{})
		require.NoError(t, err)
		close(transport.open)
		assert.NoError(t, <-blocked, "the get ran after the create")
		assert.Empty(t, client.(clienttesting.FakeClient).Actions())
	})
}

func TestErrorsComeWithAnEmptyObject(t *testing.T) {
	_, client := start()
	volume, err := client.CoreV1().PersistentVolumes().Get(t.Context(), "absent", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err))
	assert.Equal(t, &corev1.PersistentVolume{}, volume)

	_, err = client.CoreV1().PersistentVolumes().Get(t.Context(), "", metav1.GetOptions{})
	assert.EqualError(t, err, "resource name may not be empty")

	node, err := client.CoreV1().Nodes().PatchStatus(t.Context(), "absent", []byte("{}"))
	assert.True(t, apierrors.IsNotFound(err))
	assert.Equal(t, &corev1.Node{}, node)

	list, err := client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Bound"})
	assert.True(t, apierrors.IsBadRequest(err))
	assert.Equal(t, &corev1.PersistentVolumeList{}, list)
}

func TestPodSubresourcesAndOptions(t *testing.T) {
	_, client := start()
	ctx, pods, name := t.Context(), client.CoreV1().Pods("default"), metav1.ObjectMeta{Namespace: "default", Name: "p"}
	pod := &corev1.Pod{ObjectMeta: name, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
	_, err := pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	_, err = pods.Create(ctx, pod, metav1.CreateOptions{})
	require.NoError(t, err)
	pod.Status.Phase = corev1.PodRunning
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, pods.Bind(ctx, &corev1.Binding{ObjectMeta: name, Target: corev1.ObjectReference{Name: "n"}},
		metav1.CreateOptions{}))
	require.NoError(t, pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: name}))

	pod, err = pods.Get(ctx, "p", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, corev1.PodRunning, pod.Status.Phase)
	assert.Equal(t, new(int64(30)), pod.DeletionGracePeriodSeconds)

	require.NoError(t, pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{FieldSelector: "spec.nodeName=n"}))
	_, err = pods.Get(ctx, "p", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err))
}

func TestFinalizeRemovesANamespace(t *testing.T) {
	_, client := start()
	ctx, namespaces := t.Context(), client.CoreV1().Namespaces()
	_, err := namespaces.Apply(ctx, applycorev1.Namespace("n"), metav1.ApplyOptions{FieldManager: "test"})
	require.NoError(t, err)
	require.NoError(t, namespaces.Delete(ctx, "n", metav1.DeleteOptions{}))
	namespace, err := namespaces.Get(ctx, "n", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Zero(t, namespace.TypeMeta)

	namespace.Spec.Finalizers = nil
	_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
	require.NoError(t, err)
	_, err = namespaces.Get(ctx, "n", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err))
}

func TestEventsHaveTheirOwnCounter(t *testing.T) {
	server, client := start()
	sink := client.CoreV1().Events("")
	event, err := sink.CreateWithEventNamespaceWithContext(t.Context(),
		&corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "e"}})
	require.NoError(t, err)
	_, err = sink.PatchWithEventNamespaceWithContext(t.Context(), event, []byte(`{"count":2}`))
	require.NoError(t, err)
	viewed, err := client.EventsV1().Events("default").Get(t.Context(), "e", metav1.GetOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 2, viewed.DeprecatedCount)

	assert.Equal(t, createClaim(t, apiserver.New(), newClaim("a")).ResourceVersion,
		createClaim(t, server, newClaim("a")).ResourceVersion)
}

func TestDiscoveryNeedsNoTransport(t *testing.T) {
	discovery := apiserver.New().Clientset(nil).Discovery()
	list, err := discovery.ServerResourcesForGroupVersion("storage.k8s.io/v1")
	require.NoError(t, err)
	var names []string
	for _, described := range list.APIResources {
		names = append(names, described.Name)
	}
	assert.Equal(t, []string{
		"csidrivers", "csinodes", "csistoragecapacities", "storageclasses", "volumeattachments",
		"volumeattachments/status", "volumeattributesclasses",
	}, names)

	_, err = discovery.ServerResourcesForGroupVersion("groupsnapshot.storage.k8s.io/v1")
	assert.True(t, apierrors.IsNotFound(err))

	preferred, err := discovery.ServerPreferredNamespacedResources()
	require.NoError(t, err)
	assert.Equal(t, "configmaps", preferred[0].APIResources[0].Name)
}
