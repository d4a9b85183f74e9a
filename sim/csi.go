package sim

import (
	"cmp"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	"github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions/internalinterfaces"
	snapshotinformers "github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions/volumesnapshot/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers/storage"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// This file has all that the engine knows about CSI and about the storage kinds.

// subjectOf names the volume or snapshot that a request is about, so that a selector can pick the request's steps.
func subjectOf(request proto.Message) trace.Ref {
	switch request := request.(type) {
	case *csi.CreateSnapshotRequest:
		return trace.Ref{Kind: names.Snapshot, Name: request.GetName()}
	case interface{ GetSnapshotId() string }:
		return trace.Ref{Kind: names.Snapshot, Name: request.GetSnapshotId()}
	case interface{ GetVolumeId() string }:
		return trace.Ref{Kind: names.Volume, Name: request.GetVolumeId()}
	case interface{ GetName() string }:
		return trace.Ref{Kind: names.Volume, Name: request.GetName()}
	}
	return trace.Ref{}
}

// withoutSecretFields copies a request for the trace, with the values of its secrets stripped.
func withoutSecretFields(request proto.Message) proto.Message {
	request = proto.Clone(request)
	message := request.ProtoReflect()
	if field := message.Descriptor().Fields().ByName("secrets"); field != nil && field.IsMap() && message.Has(field) {
		secrets := message.Mutable(field).Map()
		secrets.Range(func(key protoreflect.MapKey, _ protoreflect.Value) bool {
			secrets.Set(key, protoreflect.ValueOfString(stripped))
			return true
		})
	}
	return request
}

// replaceInObject gives a copy of an object with replacements made in the two places where Kubernetes stores a driver's
// contexts: a PV's volume attributes and a VolumeAttachment's metadata.
func replaceInObject(r *strings.Replacer, object runtime.Object) runtime.Object {
	var context map[string]string
	switch stored := object.(type) {
	case *corev1.PersistentVolume:
		if stored.Spec.CSI != nil {
			stored = stored.DeepCopy()
			object, context = stored, stored.Spec.CSI.VolumeAttributes
		}
	case *storagev1.VolumeAttachment:
		stored = stored.DeepCopy()
		object, context = stored, stored.Status.AttachmentMetadata
	}
	for key, value := range context {
		context[key] = r.Replace(value)
	}
	return object
}

// compareEffects orders effects by volume. A stable sort then keeps the effects on one volume in the order in which
// they happened.
func compareEffects(a, b trace.Effect) int {
	return cmp.Or(cmp.Compare(a.Driver, b.Driver), cmp.Compare(a.Volume, b.Volume))
}

// Storage gives the informers of storage.k8s.io.
func (f *Informers) Storage() storage.Interface {
	return storage.New(factory{f}, metav1.NamespaceAll, nil)
}

// SnapshotClient is Client for the kinds of volume snapshots.
func (p *Process) SnapshotClient() snapshots.Interface {
	return p.world.server.SnapshotClientset(transport{p})
}

// Snapshots gives the informers of snapshot.storage.k8s.io/v1.
func (f *Informers) Snapshots() snapshotinformers.Interface {
	return snapshotinformers.New(snapshotFactory{factory{f}}, metav1.NamespaceAll, nil)
}

// snapshotFactory implements the interface that external-snapshotter's typed informers need.
type snapshotFactory struct{ factory }

func (f snapshotFactory) InformerFor(
	example runtime.Object, _ internalinterfaces.NewInformerFunc,
) cache.SharedIndexInformer {
	return f.informers.For(example)
}
