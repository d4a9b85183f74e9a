package kinds

import (
	"encoding/json"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// This file has the methods of Kind for kinds without a Go type.

// Unstructure returns an unstructured copy of a client's object, which may have any Go type.
func (k *Kind) Unstructure(object runtime.Object) (Object, error) {
	// The object goes through JSON, as it would over HTTP, because a client's map may hold any Go value.
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return k.Unmarshal(data)
}

// Unmarshal reads an untyped object from JSON, and supplies a missing apiVersion and kind.
func (k *Kind) Unmarshal(data []byte) (Object, error) {
	var content map[string]any
	if err := utiljson.Unmarshal(data, &content); err != nil {
		return nil, err
	}
	object := k.New().(*unstructured.Unstructured)
	maps.Copy(object.Object, content)
	return object, nil
}

func (k *Kind) newUntyped() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": k.GroupVersion().String(), "kind": k.Kind}}
}

func (k *Kind) newUntypedList(objects []Object, listMeta metav1.ListMeta) runtime.Object {
	list := &unstructured.UnstructuredList{Items: make([]unstructured.Unstructured, len(objects))}
	list.SetGroupVersionKind(k.GroupVersion().WithKind(k.Untyped.Names.ListKind))
	list.SetResourceVersion(listMeta.ResourceVersion)
	if k.GroupVersionResource != Definitions || listMeta.Continue != "" {
		list.SetContinue(listMeta.Continue)
	}
	list.SetRemainingItemCount(listMeta.RemainingItemCount)
	for i, object := range objects {
		list.Items[i] = *object.(*unstructured.Unstructured)
	}
	return list
}

// encodeUntyped makes a CRD's metadata canonical, as protobuf would. A custom object is stored as it is, so a null or
// an empty list that an apply puts in its metadata stays in etcd until the next write, although no reader sees it.
func (k *Kind) encodeUntyped(object Object) ([]byte, error) {
	stored := &unstructured.Unstructured{Object: maps.Clone(inVersion(object, k.GroupVersion()).Object)}
	if !k.CustomResource() {
		if _, err := reshapeMetadata(stored); err != nil {
			return nil, err
		}
	}
	return json.Marshal(stored.Object)
}

func (k *Kind) decodeUntyped(encoded []byte) (Object, error) {
	object, err := k.Unmarshal(encoded)
	if err == nil {
		_, err = k.Prune(object)
	}
	if err != nil {
		return nil, fmt.Errorf("decoding a stored %s: %w", k.Kind, err)
	}
	k.Default(object)
	return inVersion(object, k.GroupVersion()), nil
}
