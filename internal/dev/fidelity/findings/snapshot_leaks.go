package findings

import (
	"net/http"

	"github.com/csisim/csisim/internal/names"
)

func (tc *testCluster) expectLeakedSnapshot() string {
	tc.expectOutcome("a snapshot has no object", func() bool {
		return len(tc.snapshots())+len(tc.contents()) == 0 && len(tc.mock.Snapshots()) == 1
	}, tc.noSnapshotIsLeft)
	return "a snapshot in the backend has no VolumeSnapshot or content"
}

func unprotectedContent(tc *testCluster) string {
	finalizer := tc.link(names.SnapshotController).HoldRequest(http.MethodPatch, contents)
	tc.startWithSource(longTimeout)
	tc.addSnapshot(snapshotName)
	tc.await("the snapshot is cut", func() bool { return finalizer.Reached() && tc.contentIsReady() })
	if tc.control {
		finalizer.Release()
		tc.await("the content has its finalizer", tc.contentIsProtected)
	}
	tc.awaitCaches()
	tc.deleteSnapshot(snapshotName)
	tc.await("the content is gone", func() bool { return len(tc.contents()) == 0 })
	finalizer.Release()
	return tc.expectLeakedSnapshot()
}

func creationUnmarked(tc *testCluster) string {
	controller, mark := tc.link(names.SnapshotController), tc.link(names.Snapshotter).HoldRequest(http.MethodPatch, contents)
	tc.faults.set("CreateSnapshot", answerLate)
	tc.startWithSource(quietPeriod)
	tc.addSnapshot(snapshotName)
	// The snapshotter's being-created annotation is held until now. Otherwise the controller would see it in the answer
	// to its own patch.
	tc.await("the content has its finalizer", tc.contentIsProtected)
	tc.awaitCaches()
	watch := controller.HoldWatch(contents)
	mark.Release()
	tc.await("the snapshot is cut", func() bool { return len(tc.mock.Snapshots()) == 1 })
	tc.faults.set("CreateSnapshot", nil) // Any retry would end the leak.
	if tc.control {
		watch.Release()
	}
	tc.awaitCaches()
	tc.deleteSnapshot(snapshotName)
	tc.await("the content is Terminating", tc.contentIsTerminating)
	watch.Release()
	return tc.expectLeakedSnapshot()
}

func markOverwritten(tc *testCluster) string {
	// Until it has this answer, the controller does not add the finalizer that makes a VolumeSnapshot wait for its content.
	created := tc.link(names.SnapshotController).HoldAnswer(http.MethodPost, contents)
	mark := tc.link(names.Snapshotter).HoldRequest(http.MethodPatch, contents)
	tc.startWithSource(longTimeout)
	tc.addSnapshot(snapshotName)
	tc.await("both programs have seen the content", func() bool { return mark.Reached() && tc.contentIsProtected() })
	if tc.control {
		mark.Release()
	}
	tc.awaitCaches()
	tc.deleteSnapshot(snapshotName)
	created.Release()
	tc.await("the VolumeSnapshot is gone", func() bool { return len(tc.snapshots()) == 0 })
	tc.awaitCaches()
	mark.Release()
	tc.expectOutcome("the content stays", func() bool {
		return tc.contentIsTerminating() &&
			len(tc.mock.Snapshots()) == 1
	}, tc.noSnapshotIsLeft)
	return "a content stays Terminating, and its snapshot in the backend"
}
