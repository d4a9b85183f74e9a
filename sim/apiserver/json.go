package apiserver

import (
	"bytes"
	"encoding/json"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// marshal gives an object's JSON as the real server has it, where its Go type would print another.
func marshal(object runtime.Object) ([]byte, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	switch object.(type) {
	case *storagev1.CSINode, *storagev1.CSINodeList:
		// The Go type has gained a status since 1.34, and always prints it.
		return bytes.ReplaceAll(body, []byte(`,"status":{}`), nil), nil
	case *snapshotv1.VolumeSnapshotContent:
		return withoutNullMode(body), nil
	case *snapshotv1.VolumeSnapshotList, *snapshotv1.VolumeSnapshotContentList, *snapshotv1.VolumeSnapshotClassList:
		return asCustomList(withoutNullMode(body))
	}
	return body, nil
}

// withoutNullMode drops a field that the Go type always prints, and the real server prunes.
func withoutNullMode(body []byte) []byte {
	return bytes.ReplaceAll(body, []byte(`,"sourceVolumeMode":null`), nil)
}

// asCustomList gives each item its kind, and the list a continue token even if it is empty.
func asCustomList(body []byte) ([]byte, error) {
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	list.SetContinue(list.GetContinue())
	body, err := list.MarshalJSON()
	return bytes.TrimSpace(body), err
}
