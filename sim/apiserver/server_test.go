package apiserver_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/csisim/csisim/sim/apiserver"
)

var claims = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")

func start(features ...apiserver.Feature) (*apiserver.Server, kubernetes.Interface) {
	server := apiserver.New(features...)
	return server, server.Clientset(server.Transport())
}

func newClaim(name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
}

func createClaim(t testing.TB, server *apiserver.Server, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	t.Helper()
	response := server.Do(apiserver.Request{Verb: apiserver.Create, Resource: claims, Namespace: claim.Namespace, Object: claim})
	require.NoError(t, response.Err)
	return response.Object.(*corev1.PersistentVolumeClaim)
}

func patchClaim(server *apiserver.Server, name, patch string) apiserver.Response {
	return server.Do(apiserver.Request{
		Verb: apiserver.Patch, Resource: claims, Namespace: "default", Name: name, PatchType: types.MergePatchType,
		Patch: []byte(patch),
	})
}

func removeClaim(t testing.TB, server *apiserver.Server, name string) {
	t.Helper()
	require.NoError(t, server.Do(apiserver.Request{Verb: apiserver.Delete, Resource: claims, Namespace: "default", Name: name}).Err)
	require.NoError(t, patchClaim(server, name, `{"metadata":{"finalizers":null}}`).Err)
}

func TestIdentityDoesNotDependOnOrder(t *testing.T) {
	generated := newClaim("")
	generated.GenerateName = "data-"
	one, other := apiserver.New(), apiserver.New()
	first := createClaim(t, one, newClaim("a"))
	firstGenerated := createClaim(t, one, generated)

	createClaim(t, other, newClaim("b"))
	assert.Equal(t, firstGenerated.Name, createClaim(t, other, generated).Name)
	assert.Equal(t, first.UID, createClaim(t, other, newClaim("a")).UID)

	removeClaim(t, one, "a")
	assert.NotEqual(t, first.UID, createClaim(t, one, newClaim("a")).UID)
}

func TestObjectsComeBackAsAfterARoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := start()
		time.Sleep(1500 * time.Millisecond)
		sent := newClaim("a")
		sent.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		original := sent.DeepCopy()
		claim := createClaim(t, server, sent)
		assert.Equal(t, original, sent, "the request's object is not changed")
		assert.Zero(t, claim.TypeMeta)
		assert.Zero(t, claim.CreationTimestamp.Nanosecond())

		// Even on a real server, the first update of a new PVC moves its resourceVersion. See kinds.Kind.Decode.
		claim, err := client.CoreV1().PersistentVolumeClaims("default").Update(t.Context(), claim, metav1.UpdateOptions{})
		require.NoError(t, err)
		claim.Labels = map[string]string{}
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("1024Mi")
		response := server.Do(apiserver.Request{Verb: apiserver.Update, Resource: claims, Namespace: "default",
			Name: "a", Object: claim})
		require.NoError(t, response.Err)
		assert.Empty(t, response.Changes)
	})
}

func TestResponseReportsChangesAndAttempts(t *testing.T) {
	server := apiserver.New()
	pvc, _ := server.Lookup("pvc")
	createClaim(t, server, newClaim("a")).Spec.AccessModes[0] = "scribbled"
	before := server.Object(pvc, "default", "a")
	assert.Equal(t, corev1.ReadWriteOnce, before.(*corev1.PersistentVolumeClaim).Spec.AccessModes[0])

	response := patchClaim(server, "a", `{"spec":{"volumeName":"x"}}`)
	assert.Equal(t, []apiserver.Change{{Resource: pvc, Before: before, After: server.Object(pvc, "default", "a")}}, response.Changes)
	assert.Empty(t, before.(*corev1.PersistentVolumeClaim).Spec.VolumeName)

	response = patchClaim(server, "a", `{"spec":{"volumeName":"y"}}`)
	assert.True(t, apierrors.IsInvalid(response.Err))
	assert.Equal(t, "y", response.Attempted.(*corev1.PersistentVolumeClaim).Spec.VolumeName)

	removeClaim(t, server, "a")
	assert.True(t, server.Object(pvc, "default", "a") == nil)
}

func TestPagesShowOneMomentInKeyOrder(t *testing.T) {
	server, client := start()
	_, err := client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default-2"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	createClaim(t, server, newClaim("b"))
	createClaim(t, server, newClaim("a"))
	elsewhere := newClaim("z")
	elsewhere.Namespace = "default-2" // In etcd "default-2/" comes before "default/".
	createClaim(t, server, elsewhere)

	page, err := client.CoreV1().PersistentVolumeClaims("").List(t.Context(), metav1.ListOptions{Limit: 2})
	require.NoError(t, err)
	require.Len(t, page.Items, 2)
	assert.Equal(t, []string{"z", "a"}, []string{page.Items[0].Name, page.Items[1].Name})

	removeClaim(t, server, "b")
	createClaim(t, server, newClaim("c"))
	page, err = client.CoreV1().PersistentVolumeClaims("").List(t.Context(), metav1.ListOptions{Limit: 2, Continue: page.Continue})
	require.NoError(t, err)
	require.Len(t, page.Items, 1)
	assert.Equal(t, "b", page.Items[0].Name)
	assert.Empty(t, page.Continue)
}

func TestLookup(t *testing.T) {
	server := apiserver.New()
	for name, short := range map[string]string{
		"va": "va", "VolumeAttachment": "va", "volumeattachments.storage.k8s.io": "va", "storageclasses.v1.storage.k8s.io": "sc",
		"persistentvolume": "pv", "pvc": "pvc", "sts": "statefulset", "csistoragecapacities": "csistoragecapacity",
		"endpoints": "endpoints",
	} {
		found, ok := server.Lookup(name)
		require.True(t, ok, name)
		assert.Equal(t, short, found.Short)
	}
	events, _ := server.Lookup("events")
	assert.Empty(t, events.Group)
	_, ok := server.Lookup("volumes")
	assert.False(t, ok)
}

func TestEveryResourceCanBeListed(t *testing.T) {
	server := apiserver.New()
	for _, served := range server.Resources() {
		response := server.Do(apiserver.Request{Verb: apiserver.List, Resource: served.GroupVersionResource})
		require.NoError(t, response.Err, served.Kind)
		assert.Contains(t, fmt.Sprintf("%T %s", response.Object,
			response.Object.GetObjectKind().GroupVersionKind().Kind), served.Kind+"List")
	}
}

func TestMutableAllocatableCount(t *testing.T) {
	_, client := start(apiserver.MutableCSINodeAllocatableCount)
	node, err := client.StorageV1().CSINodes().Create(t.Context(), &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: "n"},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "d.io", NodeID: "n"}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	node.Spec.Drivers[0].Allocatable = &storagev1.VolumeNodeResources{Count: new(int32(3))}
	node, err = client.StorageV1().CSINodes().Update(t.Context(), node, metav1.UpdateOptions{})
	require.NoError(t, err)
	node.Spec.Drivers[0].NodeID = "other"
	_, err = client.StorageV1().CSINodes().Update(t.Context(), node, metav1.UpdateOptions{})
	assert.ErrorContains(t, err, `{"Name":"d.io","NodeID":"other","TopologyKeys":null,"Allocatable":null}: field is immutable`)
}

// The recorded cases cannot cover this, because their server has the feature gate off.
func TestAShortUpdatePeriodIsTheLastProblemOfACSIDriver(t *testing.T) {
	_, client := start(apiserver.MutableCSINodeAllocatableCount)
	_, err := client.StorageV1().CSIDrivers().Create(t.Context(), &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: "d.io"},
		Spec: storagev1.CSIDriverSpec{
			NodeAllocatableUpdatePeriodSeconds: new(int64(1)), VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{"Brief"},
		},
	}, metav1.CreateOptions{})
	assert.ErrorContains(t, err, `"Ephemeral", spec.nodeAllocatableUpdatePeriodSeconds: Invalid value: 1: must be greater`)
}

func TestAnApplyListsItsProblemsInOneOrder(t *testing.T) {
	_, client := start()
	const manifest = `{"apiVersion":"storage.k8s.io/v1","kind":"StorageClass","metadata":{"name":"a","unknown":1},"allowVolumeExpansion":"yes"}`
	for range 50 {
		_, err := client.StorageV1().StorageClasses().Patch(t.Context(), "a", types.ApplyYAMLPatchType, []byte(manifest),
			metav1.PatchOptions{FieldManager: "test"})
		require.ErrorContains(t, err, "errors:\n  .allowVolumeExpansion: expected boolean, got &{yes}\n  .metadata.unknown: ")
	}
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		start()
	}
}

func BenchmarkUpdate(b *testing.B) {
	server, client := start()
	claim := createClaim(b, server, newClaim("a"))
	for i := 0; b.Loop(); i++ {
		claim.Annotations = map[string]string{"example.com/count": fmt.Sprint(i)}
		var err error
		claim, err = client.CoreV1().PersistentVolumeClaims("default").Update(b.Context(), claim, metav1.UpdateOptions{})
		require.NoError(b, err)
	}
}

func BenchmarkMergePatch(b *testing.B) {
	server := apiserver.New()
	createClaim(b, server, newClaim("a"))
	for i := 0; b.Loop(); i++ {
		require.NoError(b, patchClaim(server, "a", fmt.Sprintf(`{"metadata":{"annotations":{"example.com/count":"%d"}}}`, i)).Err)
	}
}
