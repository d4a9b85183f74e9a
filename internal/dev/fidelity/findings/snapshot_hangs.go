package findings

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/utils"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

func ghostContent(s *stage) string {
	controller := s.link(plane.SnapshotController)
	s.startWithSource(patience)
	s.addSnapshot(snapshotName)
	s.await("the snapshot is ready", s.snapshotIsReady)
	s.awaitCaches()
	for _, content := range s.contents() {
		s.delete(s.snapshotClient.VolumeSnapshotContents().Delete, content.Name)
	}
	s.awaitCaches()
	marked := controller.HoldAnswer(http.MethodPatch, contents)
	if s.control {
		marked.Release()
	}
	s.deleteSnapshot(snapshotName)
	s.await("the content is gone", func() bool { return len(s.contents()) == 0 })
	s.awaitCaches()
	marked.Release()
	s.ends("the VolumeSnapshot stays", func() bool { return len(s.snapshots()) == 1 }, s.noSnapshotIsLeft)
	for _, replica := range s.deployed[plane.SnapshotController] {
		s.do(replica.Crash)
		s.do(replica.Start)
	}
	s.expect("a restart ends it", s.within(patience, s.noSnapshotIsLeft))
	return "a VolumeSnapshot with no content stays Terminating until the controller restarts"
}

func unversionedContent(s *stage) string {
	controller := s.link(plane.SnapshotController)
	s.startWithSource(patience)
	watch := controller.HoldWatch(contents)
	if !s.control {
		controller.HoldAnswer(http.MethodPost, contents).Lose()
	}
	s.addSnapshot(snapshotName)
	s.await("the VolumeSnapshot names its content", func() bool {
		return slices.ContainsFunc(s.snapshots(), func(v snapshotv1.VolumeSnapshot) bool { return utils.IsBoundVolumeSnapshotContentNameSet(&v) })
	})
	watch.Release()
	s.ends("only the content is ready", func() bool { return s.contentIsReady() && !s.snapshotIsReady() }, s.snapshotIsReady)
	s.awaitCaches()
	s.deleteSnapshot(snapshotName)
	return "a VolumeSnapshot stays unready, and once it is deleted " + s.endsInLeakedSnapshot()
}

func (s *stage) endsInStuckSource() string {
	s.delete(s.claimClient().Delete, claimName)
	s.ends("the claim stays", func() bool {
		claims := s.claims()
		return len(claims) == 1 && slices.Equal(claims[0].Finalizers, []string{utils.PVCFinalizer})
	}, func() bool { return len(s.claims()) == 0 })
	return "a claim with no snapshot stays Terminating, for " + utils.PVCFinalizer
}

func staleSource(s *stage) string {
	controller := s.link(plane.SnapshotController)
	s.startWithSource(patience)
	watch := controller.HoldWatch("persistentvolumeclaims")
	s.addSnapshot(snapshotName)
	s.await("the snapshot is ready", s.snapshotIsReady)
	if s.control {
		watch.Release()
	}
	s.awaitCaches()
	s.deleteSnapshot(snapshotName)
	s.await("the snapshot is gone", s.noSnapshotIsLeft)
	s.awaitCaches()
	watch.Release()
	return s.endsInStuckSource()
}

func siblingsDeleted(s *stage) string {
	s.mock = driver.NewMock(driver.MockConfig{SnapshotDelay: time.Hour})
	s.startWithSource(patience)
	for attempt := 1; attempt <= attempts && s.err == nil; attempt++ {
		s.addSnapshot(snapshotName)
		s.addSnapshot("second")
		s.await("both are cut", func() bool { return len(s.mock.Snapshots()) == 2 })
		s.awaitCaches()
		s.deleteSnapshot(snapshotName)
		if s.control {
			s.await("the first is gone", func() bool { return len(s.snapshots()) == 1 })
		}
		s.deleteSnapshot("second")
		s.await("both are gone", s.noSnapshotIsLeft)
		if s.control || slices.ContainsFunc(s.claims(), func(c corev1.PersistentVolumeClaim) bool { return slices.Contains(c.Finalizers, utils.PVCFinalizer) }) {
			return fmt.Sprintf("%s, at attempt %d", s.endsInStuckSource(), attempt)
		}
	}
	s.expect("the claim kept its finalizer", false)
	return ""
}
