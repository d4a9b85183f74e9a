package findings

import (
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
)

const (
	snapshotName = "backup"
	contents     = "volumesnapshotcontents"
)

// startWithSource starts everything that a snapshot needs, and creates a bound PVC that every informer has seen.
func (tc *testCluster) startWithSource(timeout time.Duration) {
	create(tc, tc.snapshotClient.VolumeSnapshotClasses().Create, &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: className}, Driver: tc.mock.Name(), DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	})
	tc.startAll(timeout, names.Snapshotter, names.SnapshotController)
	tc.addClaim()
	tc.awaitBound()
	tc.awaitCaches()
}

func (tc *testCluster) addSnapshot(name string) {
	create(tc, tc.snapshotClient.VolumeSnapshots(metav1.NamespaceDefault).Create, &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: snapshotv1.VolumeSnapshotSpec{
			VolumeSnapshotClassName: new(className),
			Source:                  snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new(claimName)},
		},
	})
}

func (tc *testCluster) deleteSnapshot(name string) {
	tc.delete(tc.snapshotClient.VolumeSnapshots(metav1.NamespaceDefault).Delete, name)
}

func (tc *testCluster) snapshots() []snapshotv1.VolumeSnapshot {
	return list(tc, tc.snapshotClient.VolumeSnapshots(metav1.NamespaceDefault).List).Items
}

func (tc *testCluster) contents() []snapshotv1.VolumeSnapshotContent {
	return list(tc, tc.snapshotClient.VolumeSnapshotContents().List).Items
}

func (tc *testCluster) snapshotIsReady() bool {
	return slices.ContainsFunc(tc.snapshots(), func(v snapshotv1.VolumeSnapshot) bool {
		return v.Status != nil && ptr.Deref(v.Status.ReadyToUse, false)
	})
}

func (tc *testCluster) contentIsReady() bool {
	return slices.ContainsFunc(tc.contents(), func(c snapshotv1.VolumeSnapshotContent) bool {
		return c.Status != nil && ptr.Deref(c.Status.ReadyToUse, false)
	})
}

func (tc *testCluster) contentIsProtected() bool {
	return slices.ContainsFunc(tc.contents(), func(c snapshotv1.VolumeSnapshotContent) bool { return len(c.Finalizers) > 0 })
}

func (tc *testCluster) contentIsTerminating() bool {
	return slices.ContainsFunc(tc.contents(), func(c snapshotv1.VolumeSnapshotContent) bool { return c.DeletionTimestamp != nil })
}

func (tc *testCluster) noSnapshotIsLeft() bool {
	return len(tc.snapshots())+len(tc.contents())+len(tc.mock.Snapshots()) == 0
}
