package sim

import (
	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	"github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions/internalinterfaces"
	snapshotinformers "github.com/kubernetes-csi/external-snapshotter/client/v8/informers/externalversions/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// SnapshotClient is Client for the kinds of volume snapshots.
func (p *Process) SnapshotClient() snapshots.Interface {
	return p.world.server.SnapshotClientset(transport{p})
}

// Snapshots gives the informers of snapshot.storage.k8s.io/v1.
func (f *Informers) Snapshots() snapshotinformers.Interface {
	return snapshotinformers.New(snapshotFactory{factory{f}}, metav1.NamespaceAll, nil)
}

// snapshotFactory is the face that external-snapshotter's typed informers need.
type snapshotFactory struct{ factory }

func (f snapshotFactory) InformerFor(example runtime.Object, _ internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	return f.informers.For(example)
}
