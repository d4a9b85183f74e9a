package cluster

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/driver"
)

// SnapshotClient is Client for VolumeSnapshots, their contents and their classes.
func (c *Cluster) SnapshotClient() snapshots.Interface {
	server := c.Up().Server()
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

// addStaticSnapshot gives a mock the snapshot that a user's VolumeSnapshotContent points to.
func (c *Cluster) addStaticSnapshot(object runtime.Object) {
	content, ok := object.(*snapshotv1.VolumeSnapshotContent)
	if !ok || content.Spec.Source.SnapshotHandle == nil {
		return
	}
	if d := c.driverNamed(content.Spec.Driver); d != nil && d.Mock != nil {
		// An error means that the snapshot is there already.
		_ = d.Mock.AddSnapshot(driver.Snapshot{ID: *content.Spec.Source.SnapshotHandle})
	}
}
