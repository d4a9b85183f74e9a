package apiserver

import (
	"bytes"
	"encoding/json"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// marshal encodes an object as the real server would, correcting the places where its Go type prints something else.
func marshal(object runtime.Object) ([]byte, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	switch object.(type) {
	case *storagev1.CSINode, *storagev1.CSINodeList:
		// The Go type has gained a status field since 1.34, and prints it even when it is empty.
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

// asCustomList makes a list look like one of custom resources, in which each item has its kind and the continue token
// is present even if empty.
func asCustomList(body []byte) ([]byte, error) {
	var list unstructured.UnstructuredList
	if err := list.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	list.SetContinue(list.GetContinue())
	body, err := list.MarshalJSON()
	return bytes.TrimSpace(body), err
}
