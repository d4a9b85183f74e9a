package findings

import (
	"net/http"

	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

func (s *stage) endsInLeakedSnapshot() string {
	s.ends("a snapshot has no object", func() bool {
		return len(s.snapshots())+len(s.contents()) == 0 && len(s.mock.Snapshots()) == 1
	}, s.noSnapshotIsLeft)
	return "a snapshot in the backend has no VolumeSnapshot or content"
}

func unprotectedContent(s *stage) string {
	finalizer := s.link(plane.SnapshotController).HoldRequest(http.MethodPatch, contents)
	s.startWithSource(patience)
	s.addSnapshot(snapshotName)
	s.await("the snapshot is cut", func() bool { return finalizer.Reached() && s.contentIsReady() })
	if s.control {
		finalizer.Release()
		s.await("the content has its finalizer", s.contentIsProtected)
	}
	s.awaitCaches()
	s.deleteSnapshot(snapshotName)
	s.await("the content is gone", func() bool { return len(s.contents()) == 0 })
	finalizer.Release()
	return s.endsInLeakedSnapshot()
}

func creationUnmarked(s *stage) string {
	controller, mark := s.link(plane.SnapshotController), s.link(snapshotter).HoldRequest(http.MethodPatch, contents)
	s.gate.set("CreateSnapshot", answerLate)
	s.startWithSource(quiet)
	s.addSnapshot(snapshotName)
	// The mark waits, or the controller would learn of it from the answer to its own patch.
	s.await("the content has its finalizer", s.contentIsProtected)
	s.awaitCaches()
	watch := controller.HoldWatch(contents)
	mark.Release()
	s.await("the snapshot is cut", func() bool { return len(s.mock.Snapshots()) == 1 })
	s.gate.set("CreateSnapshot", nil) // Any retry would end the leak.
	if s.control {
		watch.Release()
	}
	s.awaitCaches()
	s.deleteSnapshot(snapshotName)
	s.await("the content is Terminating", s.contentIsTerminating)
	watch.Release()
	return s.endsInLeakedSnapshot()
}

func markOverwritten(s *stage) string {
	// Until it has this answer, the controller does not add the finalizer that makes a VolumeSnapshot wait for its content.
	created := s.link(plane.SnapshotController).HoldAnswer(http.MethodPost, contents)
	mark := s.link(snapshotter).HoldRequest(http.MethodPatch, contents)
	s.startWithSource(patience)
	s.addSnapshot(snapshotName)
	s.await("both programs have seen the content", func() bool { return mark.Reached() && s.contentIsProtected() })
	if s.control {
		mark.Release()
	}
	s.awaitCaches()
	s.deleteSnapshot(snapshotName)
	created.Release()
	s.await("the VolumeSnapshot is gone", func() bool { return len(s.snapshots()) == 0 })
	s.awaitCaches()
	mark.Release()
	s.ends("the content stays", func() bool { return s.contentIsTerminating() && len(s.mock.Snapshots()) == 1 }, s.noSnapshotIsLeft)
	return "a content stays Terminating, and its snapshot in the backend"
}
