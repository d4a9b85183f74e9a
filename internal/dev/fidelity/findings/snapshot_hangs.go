package findings

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/names"
)

func ghostContent(tc *testCluster) string {
	controller := tc.link(names.SnapshotController)
	tc.startWithSource(longTimeout)
	tc.addSnapshot(snapshotName)
	tc.await("the snapshot is ready", tc.snapshotIsReady)
	tc.awaitCaches()
	for _, content := range tc.contents() {
		tc.delete(tc.snapshotClient.VolumeSnapshotContents().Delete, content.Name)
	}
	tc.awaitCaches()
	marked := controller.HoldAnswer(http.MethodPatch, contents)
	if tc.control {
		marked.Release()
	}
	tc.deleteSnapshot(snapshotName)
	tc.await("the content is gone", func() bool { return len(tc.contents()) == 0 })
	tc.awaitCaches()
	marked.Release()
	tc.expectOutcome("the VolumeSnapshot stays", func() bool { return len(tc.snapshots()) == 1 }, tc.noSnapshotIsLeft)
	for _, replica := range tc.deployed[names.SnapshotController] {
		tc.do(replica.Crash)
		tc.do(replica.Start)
	}
	tc.expect("a restart ends it", tc.within(longTimeout, tc.noSnapshotIsLeft))
	return "a VolumeSnapshot with no content stays Terminating until the controller restarts"
}

func unversionedContent(tc *testCluster) string {
	controller := tc.link(names.SnapshotController)
	tc.startWithSource(longTimeout)
	watch := controller.HoldWatch(contents)
	if !tc.control {
		controller.HoldAnswer(http.MethodPost, contents).Lose()
	}
	tc.addSnapshot(snapshotName)
	tc.await("the VolumeSnapshot names its content", func() bool {
		return slices.ContainsFunc(tc.snapshots(),
			func(v snapshotv1.VolumeSnapshot) bool { return utils.IsBoundVolumeSnapshotContentNameSet(&v) })
	})
	watch.Release()
	tc.expectOutcome("only the content is ready", func() bool { return tc.contentIsReady() && !tc.snapshotIsReady() },
		tc.snapshotIsReady)
	tc.awaitCaches()
	tc.deleteSnapshot(snapshotName)
	return "a VolumeSnapshot stays unready, and once it is deleted " + tc.expectLeakedSnapshot()
}

func (tc *testCluster) expectStuckSource() string {
	tc.delete(tc.claimClient().Delete, claimName)
	tc.expectOutcome("the claim stays", func() bool {
		claims := tc.claims()
		return len(claims) == 1 && slices.Equal(claims[0].Finalizers, []string{utils.PVCFinalizer})
	}, func() bool { return len(tc.claims()) == 0 })
	return "a claim with no snapshot stays Terminating, for " + utils.PVCFinalizer
}

func staleSource(tc *testCluster) string {
	controller := tc.link(names.SnapshotController)
	tc.startWithSource(longTimeout)
	watch := controller.HoldWatch("persistentvolumeclaims")
	tc.addSnapshot(snapshotName)
	tc.await("the snapshot is ready", tc.snapshotIsReady)
	if tc.control {
		watch.Release()
	}
	tc.awaitCaches()
	tc.deleteSnapshot(snapshotName)
	tc.await("the snapshot is gone", tc.noSnapshotIsLeft)
	tc.awaitCaches()
	watch.Release()
	return tc.expectStuckSource()
}

func siblingsDeleted(tc *testCluster) string {
	tc.mock.Configure(func(c *driver.MockConfig) { c.SnapshotDelay = time.Hour })
	tc.startWithSource(longTimeout)
	for attempt := 1; attempt <= attempts && tc.err == nil; attempt++ {
		tc.addSnapshot(snapshotName)
		tc.addSnapshot("second")
		tc.await("both are cut", func() bool { return len(tc.mock.Snapshots()) == 2 })
		tc.awaitCaches()
		tc.deleteSnapshot(snapshotName)
		if tc.control {
			tc.await("the first is gone", func() bool { return len(tc.snapshots()) == 1 })
		}
		tc.deleteSnapshot("second")
		tc.await("both are gone", tc.noSnapshotIsLeft)
		if tc.control || slices.ContainsFunc(tc.claims(),
			func(c corev1.PersistentVolumeClaim) bool { return slices.Contains(c.Finalizers, utils.PVCFinalizer) }) {
			return fmt.Sprintf("%s, at attempt %d", tc.expectStuckSource(), attempt)
		}
	}
	tc.expect("the claim kept its finalizer", false)
	return ""
}

func missedContent(tc *testCluster) string {
	controller := tc.link(names.SnapshotController)
	tc.startWithSource(longTimeout)
	watch := controller.HoldWatch(contents)
	tc.addSnapshot(snapshotName)
	tc.await("the content is ready", tc.contentIsReady)
	tc.awaitRetries()
	tc.deleteSnapshot(snapshotName)
	tc.await("the content is gone", func() bool { return len(tc.contents()) == 0 })
	tc.breakWatch(controller, watch, contents)
	gone := func() bool { return len(tc.snapshots()) == 0 }
	tc.expectOutcome("the VolumeSnapshot stays", func() bool { return !gone() }, gone)
	for _, replica := range tc.deployed[names.SnapshotController] {
		tc.do(replica.Crash)
		tc.do(replica.Start)
	}
	tc.expect("a restart ends it", tc.within(longTimeout, gone))
	return "a VolumeSnapshot whose content the informer never had stays Terminating until the controller restarts"
}

// annotatesCache loses the patch that annotates a content. If the controller goes on to delete the content without
// sending the patch again, it has found the annotation in its cache.
func annotatesCache(tc *testCluster) string {
	controller := tc.link(names.SnapshotController)
	tc.startWithSource(longTimeout)
	tc.addSnapshot(snapshotName)
	tc.await("the snapshot is ready", func() bool { return tc.snapshotIsReady() && tc.contentIsProtected() })
	tc.awaitRetries()
	if !tc.control {
		controller.HoldRequest(http.MethodPatch, contents).Lose()
	}
	deletion := controller.HoldRequest(http.MethodDelete, contents)
	tc.deleteSnapshot(snapshotName)
	tc.await("the controller deletes the content", deletion.Reached)
	annotated := func() bool {
		return slices.ContainsFunc(tc.contents(), func(c snapshotv1.VolumeSnapshotContent) bool {
			return metav1.HasAnnotation(c.ObjectMeta, utils.AnnVolumeSnapshotBeingDeleted)
		})
	}
	tc.expectOutcome("the content lacks the annotation", func() bool { return !annotated() }, annotated)
	return "after a failed patch, neither the retry nor a resync annotates the content"
}
