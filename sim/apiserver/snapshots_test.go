package apiserver_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/sim/apiserver"
)

func newSnapshot() *snapshotv1.VolumeSnapshot {
	return &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Name: "a"},
		Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")}},
	}
}

func serverWithSnapshots(t *testing.T) *apiserver.Server {
	server := apiserver.New()
	client, named := server.SnapshotClientset(server.Transport()).SnapshotV1(), metav1.ObjectMeta{Name: "a"}
	_, err := client.VolumeSnapshots("default").Create(t.Context(), newSnapshot(), metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = client.VolumeSnapshotClasses().Create(t.Context(),
		&snapshotv1.VolumeSnapshotClass{ObjectMeta: named, Driver: "d", DeletionPolicy: "Delete"}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = client.VolumeSnapshotContents().Create(t.Context(),
		&snapshotv1.VolumeSnapshotContent{ObjectMeta: named, Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: "d", DeletionPolicy: "Delete", SourceVolumeMode: new(corev1.PersistentVolumeBlock),
			Source:            snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("1")},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: "default", Name: "a"},
		}}, metav1.CreateOptions{})
	require.NoError(t, err)
	return server
}

func mergeInto(server *apiserver.Server, kind, subresource, patch string) apiserver.Response {
	served, _ := server.Lookup(kind)
	request := apiserver.Request{
		Verb: apiserver.Patch, Resource: served.GroupVersionResource, Subresource: subresource, Name: "a",
		PatchType: types.MergePatchType, Patch: []byte(patch),
	}
	if served.Namespaced {
		request.Namespace = "default"
	}
	return server.Do(request)
}

func TestSnapshotKindsKeepTheRulesOfTheirDefinitions(t *testing.T) {
	server := serverWithSnapshots(t)
	for _, c := range []struct{ kind, subresource, patch, want string }{
		{"vs", "", `{"spec":{"source":{"persistentVolumeClaimName":"b"}}}`,
			`Invalid value: "string": persistentVolumeClaimName is immutable`},
		{"vs", "", `{"spec":{"source":{"persistentVolumeClaimName":null}}}`, "persistentVolumeClaimName is required once set"},
		{"vs", "", `{"spec":{"source":{"volumeSnapshotContentName":"b"}}}`, `spec.source: Invalid value: "object": exactly one of`},
		{"vs", "", `{"spec":{"volumeSnapshotClassName":""}}`, "must not be the empty string when set"},
		{"vsc", "", `{"spec":{"source":{"volumeHandle":"2"}}}`, "volumeHandle is immutable"},
		{"vsc", "", `{"spec":{"source":{"snapshotHandle":"2"}}}`, "exactly one of volumeHandle and snapshotHandle"},
		{"vsc", "", `{"spec":{"sourceVolumeMode":"Filesystem"}}`, "sourceVolumeMode is immutable"},
		{"vsc", "", `{"spec":{"sourceVolumeMode":null}}`, "sourceVolumeMode is required once set"},
		{"vsc", "", `{"spec":{"volumeSnapshotRef":{"namespace":null}}}`, "both spec.volumeSnapshotRef.name and"},
		{"vsc", "", `{"spec":{"driver":null}}`,
			"spec.driver: Required value, <nil>: Invalid value: null: some validation rules were not checked"},
		{"vsc", "status", `{"status":{"restoreSize":-1}}`, "greater than or equal to 0"},
		{"vsclass", "", `{"deletionPolicy":"Recycle"}`,
			`deletionPolicy: Unsupported value: "Recycle": supported values: "Delete", "Retain"`},
	} {
		assert.ErrorContains(t, mergeInto(server, c.kind, c.subresource, c.patch).Err, c.want, c.patch)
	}
}

func TestSnapshotKindsCountGenerations(t *testing.T) {
	server := serverWithSnapshots(t)
	for _, c := range []struct {
		kind, subresource, patch string
		want                     int64
	}{
		{"vs", "", `{"metadata":{"labels":{"a":"b"}},"status":{"readyToUse":true}}`, 1},
		{"vs", "status", `{"status":{"readyToUse":true}}`, 1},
		{"vs", "", `{"spec":{"volumeSnapshotClassName":"b"}}`, 2},
		{"vsc", "", `{"spec":{"deletionPolicy":"Retain"}}`, 2},
		{"vsclass", "", `{"metadata":{"finalizers":["plain"]}}`, 1},
		{"vsclass", "", `{"parameters":{"a":"b"}}`, 2},
	} {
		response := mergeInto(server, c.kind, c.subresource, c.patch)
		require.NoError(t, response.Err)
		assert.Equal(t, c.want, response.Object.(metav1.Object).GetGeneration(), c.patch)
	}
}

func TestSnapshotsOverHTTP(t *testing.T) {
	const path = "/apis/snapshot.storage.k8s.io/v1/namespaces/default/volumesnapshots"
	s, ctx := newTestServer(t, runtime.ContentTypeJSON), t.Context()
	client := snapshots.NewForConfigOrDie(s.config).SnapshotV1().VolumeSnapshots("default")
	snapshot, err := client.Create(ctx, newSnapshot(), metav1.CreateOptions{})
	require.NoError(t, err)

	snapshot.Labels, snapshot.Spec.VolumeSnapshotClassName = map[string]string{"a": "b"}, new("b")
	snapshot.Status = &snapshotv1.VolumeSnapshotStatus{
		ReadyToUse: new(true), RestoreSize: new(resource.MustParse("1Gi")), CreationTime: new(metav1.NewTime(time.Now())),
	}
	snapshot, err = client.UpdateStatus(ctx, snapshot, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Empty(t, snapshot.Labels, "a status write changes nothing else")
	var table metav1.Table
	_, _, answer := s.open(http.MethodGet, path, acceptTable, "")
	require.NoError(t, json.NewDecoder(answer).Decode(&table))
	assert.Equal(t, []any{"a", true, "data", nil, "1Gi", nil, nil, "60m", "60m"}, table.Rows[0].Cells)

	snapshot.ResourceVersion = ""
	_, err = client.Update(ctx, snapshot, metav1.UpdateOptions{})
	assert.ErrorContains(t, err, "must be specified for an update")
	_, err = client.Patch(ctx, "a", types.StrategicMergePatchType, []byte("{}"), metav1.PatchOptions{})
	assert.True(t, apierrors.IsUnsupportedMediaType(err), err)
	code, _, _ := s.open(http.MethodGet, path, runtime.ContentTypeProtobuf, "")
	assert.Equal(t, http.StatusNotAcceptable, code)

	for _, owner := range []string{"one", "two"} {
		applied := `{"apiVersion":"snapshot.storage.k8s.io/v1","kind":"VolumeSnapshot","metadata":{"name":"a","finalizers":["example.com/` + owner + `"]}}`
		snapshot, err = client.Patch(ctx, "a", types.ApplyYAMLPatchType, []byte(applied), metav1.PatchOptions{FieldManager: owner})
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"example.com/one", "example.com/two"}, snapshot.Finalizers)
}

func TestInstallingASnapshotDefinitionChangesNothing(t *testing.T) {
	server := serverWithSnapshots(t)
	definition := definitionOf("VolumeSnapshot", "volumesnapshots")
	definition.Name, definition.Spec.Group = "volumesnapshots."+snapshotv1.GroupName, snapshotv1.GroupName
	definition.Annotations = map[string]string{"api-approved.kubernetes.io": "https://example.com"}
	require.NoError(t, server.Do(apiserver.Request{Verb: apiserver.Create, Resource: definitions, Object: definition}).Err)
	response := mergeInto(server, "volumesnapshots", "", "{}")
	require.NoError(t, response.Err)
	assert.IsType(t, &snapshotv1.VolumeSnapshot{}, response.Object)
}
