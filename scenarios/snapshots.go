package scenarios

import (
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/scenarios/internal/manifest"
)

const groupSnapshots = "groupsnapshot.storage.k8s.io"

// SnapshotClient is Client for VolumeSnapshots, their contents and their classes.
func (c *Cluster) SnapshotClient() snapshots.Interface {
	server := c.up().Server()
	return server.SnapshotClientset(userTransport{server.Transport(), c})
}

// isSnapshotKind reports whether an object is a custom resource in spite of its Go type.
func isSnapshotKind(object runtime.Object) bool {
	switch object.(type) {
	case *snapshotv1.VolumeSnapshot, *snapshotv1.VolumeSnapshotContent, *snapshotv1.VolumeSnapshotClass:
		return true
	}
	return false
}

// skipGroupSnapshot lets the rest of some bare manifests run without their group snapshots.
func (c *Cluster) skipGroupSnapshot(object manifest.Object) bool {
	kind := object.GetObjectKind().GroupVersionKind()
	if kind.Group == groupSnapshots {
		c.Say(fmt.Sprintf("%s:%d: %s is not simulated, and is left out.", object.File, object.Line, kind.Kind))
	}
	return kind.Group == groupSnapshots
}

func (c *Cluster) addStaticSnapshot(runtime.Object) {}
