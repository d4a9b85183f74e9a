package findings

import (
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

const (
	snapshotter  = "snapshotter"
	snapshotName = "backup"
	contents     = "volumesnapshotcontents"
)

// startWithSource starts everything that a snapshot needs, and leaves a bound claim that all caches have.
func (s *stage) startWithSource(timeout time.Duration) {
	create(s, s.snapshotClient.VolumeSnapshotClasses().Create, &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: className}, Driver: s.mock.Name(), DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	})
	s.startAll(timeout, snapshotter, plane.SnapshotController)
	s.addClaim()
	s.awaitBound()
	s.awaitCaches()
}

func (s *stage) addSnapshot(name string) {
	create(s, s.snapshotClient.VolumeSnapshots(metav1.NamespaceDefault).Create, &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: snapshotv1.VolumeSnapshotSpec{
			VolumeSnapshotClassName: new(className), Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new(claimName)},
		},
	})
}

func (s *stage) deleteSnapshot(name string) {
	s.delete(s.snapshotClient.VolumeSnapshots(metav1.NamespaceDefault).Delete, name)
}

func (s *stage) snapshots() []snapshotv1.VolumeSnapshot {
	return list(s, s.snapshotClient.VolumeSnapshots(metav1.NamespaceDefault).List).Items
}

func (s *stage) contents() []snapshotv1.VolumeSnapshotContent {
	return list(s, s.snapshotClient.VolumeSnapshotContents().List).Items
}

func (s *stage) snapshotIsReady() bool {
	return slices.ContainsFunc(s.snapshots(), func(v snapshotv1.VolumeSnapshot) bool {
		return v.Status != nil && ptr.Deref(v.Status.ReadyToUse, false)
	})
}

func (s *stage) contentIsReady() bool {
	return slices.ContainsFunc(s.contents(), func(c snapshotv1.VolumeSnapshotContent) bool {
		return c.Status != nil && ptr.Deref(c.Status.ReadyToUse, false)
	})
}

func (s *stage) contentIsProtected() bool {
	return slices.ContainsFunc(s.contents(), func(c snapshotv1.VolumeSnapshotContent) bool { return len(c.Finalizers) > 0 })
}

func (s *stage) contentIsTerminating() bool {
	return slices.ContainsFunc(s.contents(), func(c snapshotv1.VolumeSnapshotContent) bool { return c.DeletionTimestamp != nil })
}

func (s *stage) noSnapshotIsLeft() bool {
	return len(s.snapshots())+len(s.contents())+len(s.mock.Snapshots()) == 0
}
