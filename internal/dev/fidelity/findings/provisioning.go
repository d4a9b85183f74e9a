package findings

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/names"
)

// attempts bounds how often a race inside a sidecar is tried. Nothing outside the sidecar can force such a race.
const attempts = 80

// answerLate does the work, and answers only when the caller has given up.
func answerLate(ctx context.Context, _ int, serve func()) error {
	serve()
	<-ctx.Done()
	return status.FromContextError(ctx.Err()).Err()
}

func serveAfter(ctx context.Context, turn <-chan struct{}, serve func()) error {
	select {
	case <-turn:
		serve()
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// startUncertainCreate creates a PVC. The driver creates its volume, but does not answer, so the provisioner does not
// know that.
func (tc *testCluster) startUncertainCreate() {
	tc.faults.set("CreateVolume", answerLate)
	tc.addClaim()
	tc.await("the backend has the volume", func() bool { return len(tc.mock.Volumes()) == 1 })
}

// expectLeak lets the driver answer at once again, so that any retry would end the leak.
func (tc *testCluster) expectLeak() string {
	tc.faults.set("CreateVolume", nil)
	var leaked []driver.Volume
	tc.expectOutcome("a volume has no PersistentVolume", func() bool {
		volumes := tc.volumes()
		leaked = slices.DeleteFunc(tc.mock.Volumes(), func(disk driver.Volume) bool {
			return slices.ContainsFunc(volumes, func(v corev1.PersistentVolume) bool { return v.Spec.CSI.VolumeHandle == disk.ID })
		})
		return len(leaked) > 0
	}, func() bool { return len(tc.mock.Volumes()) == len(tc.claims()) })
	return fmt.Sprintf("%d volume in the backend has no PersistentVolume", len(leaked))
}

func leakBoundElsewhere(tc *testCluster) string {
	tc.startAll(retryInterval)
	tc.startUncertainCreate()
	tc.addStaticVolume()
	tc.awaitBound()
	tc.awaitRetries()
	return tc.expectLeak()
}

func leakClassDeleted(tc *testCluster) string {
	tc.startAll(retryInterval)
	tc.startUncertainCreate()
	tc.deleteClaim()
	tc.delete(tc.Client.StorageV1().StorageClasses().Delete, className)
	tc.awaitRetries()
	return tc.expectLeak()
}

// awaitRetries gives the provisioner time to see the latest changes, and a call that is under way time to end.
func (tc *testCluster) awaitRetries() { tc.within(3*retryInterval, func() bool { return false }) }

func leakTimeoutRestart(tc *testCluster) string {
	first := tc.startAll(longTimeout)
	tc.startUncertainCreate()
	first.Stop()
	tc.deleteClaim()
	tc.faults.set("CreateVolume", nil)
	tc.do(tc.startDriver(longTimeout).Ready)
	return tc.expectLeak()
}

// createTwice changes a claim during its CreateVolume, until the provisioner makes a second call
// after the first one's success. It holds that call back until release is called.
func (tc *testCluster) createTwice() (attempt int, release func()) {
	for attempt = 1; attempt <= attempts && tc.err == nil; attempt++ {
		first, second := make(chan struct{}), make(chan struct{})
		tc.faults.set("CreateVolume", func(ctx context.Context, nth int, serve func()) error {
			if nth == 1 {
				return serveAfter(ctx, first, serve)
			}
			return serveAfter(ctx, second, serve)
		})
		tc.addClaim()
		tc.await("CreateVolume is called", func() bool { return tc.faults.count("CreateVolume") > 0 })
		patch(tc, tc.claimClient().Patch, claimName, `{"metadata":{"annotations":{"touched":"yes"}}}`)
		time.Sleep(100 * time.Millisecond)
		close(first)
		tc.awaitBound()
		if tc.within(retryInterval/4, func() bool { return tc.faults.count("CreateVolume") > 1 }) {
			return attempt, func() { close(second) }
		}
		close(second)
		tc.deleteClaim()
		tc.awaitNoVolume()
	}
	tc.expect("CreateVolume was repeated", false)
	return attempt, func() {}
}

func doubleCreateVolume(tc *testCluster) string {
	tc.startAll(longTimeout)
	attempt, release := tc.createTwice()
	release()
	return fmt.Sprintf("CreateVolume was repeated after a success, for claim %d", attempt)
}

func leakRecreateAfterDelete(tc *testCluster) string {
	tc.startAll(longTimeout)
	_, release := tc.createTwice()
	var name string
	for _, volume := range tc.volumes() {
		name = volume.Name
	}
	// An extra finalizer keeps the PV in Terminating until the finding removes it.
	patch(tc, tc.volumeClient().Patch, name, `{"metadata":{"finalizers":["example.com/slow"]}}`)
	tc.deleteClaim()
	tc.await("the provisioner has let go", func() bool {
		volumes := tc.volumes()
		return len(volumes) == 1 && len(volumes[0].Finalizers) == 1
	})
	tc.awaitRetries()
	tc.expect("DeleteVolume emptied the backend", len(tc.mock.Volumes()) == 0)
	release()
	tc.awaitRetries()
	patch(tc, tc.volumeClient().Patch, name, `{"metadata":{"finalizers":null}}`)
	tc.awaitNoVolume()
	return tc.expectLeak()
}

func leakDeleteByName(tc *testCluster) string {
	tc.startAll(longTimeout)
	for attempt := 1; attempt <= attempts && tc.err == nil; attempt++ {
		_, release := tc.createTwice()
		second := make(chan struct{})
		tc.faults.set("DeleteVolume", func(ctx context.Context, nth int, serve func()) error {
			if nth == 2 {
				return serveAfter(ctx, second, serve)
			}
			serve()
			return nil
		})
		tc.deleteClaim()
		tc.awaitNoVolume()
		twice := tc.within(retryInterval/4, func() bool { return tc.faults.count("DeleteVolume") > 1 })
		if !twice {
			close(second)
		}
		release()
		tc.await("the volume is made again", func() bool {
			return len(tc.mock.Volumes()) == 1 ||
				tc.faults.count("DeleteVolume") > 1 && !twice
		})
		if twice {
			tc.await("the namesake is saved", func() bool { return len(tc.volumes()) == 1 })
			close(second)
			tc.awaitNoVolume()
			// A third sync, from a cache that is behind once more, may still delete the new volume.
			if !tc.within(retryInterval, func() bool { return len(tc.mock.Volumes()) == 0 }) {
				return fmt.Sprintf("%s, at attempt %d", tc.expectLeak(), attempt)
			}
		}
		tc.await("the namesake is reclaimed", func() bool { return len(tc.mock.Volumes())+len(tc.volumes()) == 0 })
	}
	tc.expect("both calls were repeated for one claim", false)
	return ""
}

func doubleDeleteVolume(tc *testCluster) string {
	tc.startAll(longTimeout)
	return tc.repeated("DeleteVolume", func() {})
}

// repeated creates, uses and deletes PVCs until a method is called twice for one of them.
func (tc *testCluster) repeated(method string, use func()) string {
	for attempt := 1; attempt <= attempts && tc.err == nil; attempt++ {
		tc.faults.set(method, nil)
		tc.addClaim()
		tc.awaitBound()
		use()
		tc.deleteClaim()
		tc.awaitNoVolume()
		if tc.within(retryInterval/4, func() bool { return tc.faults.count(method) > 1 }) {
			return fmt.Sprintf("%s was called %d times with no fault, for claim %d", method, tc.faults.count(method), attempt)
		}
	}
	tc.expect(method+" was repeated", false)
	return ""
}

func clearsFinalizers(tc *testCluster) string {
	const volumes = "persistentvolumes"
	provisioner := tc.link(names.Provisioner)
	tc.startAll(longTimeout)
	_, createAgain := tc.createTwice()
	ownFinalizer := provisioner.HoldRequest(http.MethodPatch, volumes)
	tc.deleteClaim()
	tc.await("only the provisioner's finalizer is left", func() bool {
		found := tc.volumes()
		return ownFinalizer.Reached() && len(found) == 1 && len(found[0].Finalizers) == 1
	})
	tc.awaitCaches()
	watch, deleteAgain := provisioner.HoldWatch(volumes), tc.faults.delay("DeleteVolume")
	ownFinalizer.Release()
	tc.awaitNoVolume()
	tc.await("DeleteVolume is repeated", func() bool { return tc.faults.count("DeleteVolume") > 0 })
	createAgain()
	tc.await("the namesake is saved", func() bool { return len(tc.volumes()) == 1 })
	for _, volume := range tc.volumes() {
		patch(tc, tc.volumeClient().Patch, volume.Name, `{"metadata":{"finalizers":["example.com/backup"]}}`)
	}
	if tc.control {
		watch.Release()
		tc.awaitCaches()
	}
	deleteAgain()
	tc.expectEvent("a PersistentVolume goes despite another's finalizer", func() bool { return len(tc.volumes()) == 0 })
	return "the provisioner removes the finalizer example.com/backup from a PersistentVolume"
}
