package findings

import (
	"context"
	"net/http"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/names"
)

var (
	fromClaim    = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: claimName}
	fromSnapshot = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: snapshotName}
)

// startUncertainCopy creates a second PVC from a source. The driver creates its volume, but the call times out, so the
// provisioner does not know that. In a control, a retry then succeeds.
func (tc *testCluster) startUncertainCopy(source *corev1.TypedLocalObjectReference) {
	tc.faults.set("CreateVolume", answerLate)
	tc.addClaimFrom(copyName, source)
	tc.await("the backend has the copy", func() bool { return len(tc.mock.Volumes()) == 2 })
	if tc.control {
		tc.faults.set("CreateVolume", nil)
		tc.awaitBound()
	}
}

// expectCopyToHang lets the driver answer at once again, so that any retry would bind the copy.
func (tc *testCluster) expectCopyToHang() {
	tc.awaitRetries()
	tc.faults.set("CreateVolume", nil)
	is := func(phase corev1.PersistentVolumeClaimPhase) func() bool {
		return func() bool {
			return slices.ContainsFunc(tc.claims(),
				func(c corev1.PersistentVolumeClaim) bool { return c.Name == copyName && c.Status.Phase == phase })
		}
	}
	tc.expectOutcome("the copy stays Pending", is(corev1.ClaimPending), is(corev1.ClaimBound))
}

func leakCloneSourceDeleted(tc *testCluster) string {
	tc.startAll(retryInterval)
	tc.addClaim()
	tc.awaitBound()
	tc.startUncertainCopy(fromClaim)
	tc.delete(tc.claimClient().Delete, claimName)
	tc.expectCopyToHang()
	tc.expect("the source stays", tc.control || len(tc.claims()) == 2)
	tc.deleteClaimNamed(copyName)
	tc.await("the source is gone", func() bool { return len(tc.claims())+len(tc.volumes()) == 0 })
	return "both claims hang, and then " + tc.expectLeak()
}

func leakSourceReplaced(tc *testCluster) string {
	provisioner := tc.link(names.Provisioner)
	tc.startAll(retryInterval)
	tc.addClaim()
	tc.awaitBound()
	tc.awaitCaches()
	// The old volume must still be there to be copied.
	copied := make(chan struct{})
	tc.faults.set("DeleteVolume", func(ctx context.Context, _ int, serve func()) error { return serveAfter(ctx, copied, serve) })
	lookUp := provisioner.HoldAnswer(http.MethodGet, "persistentvolumes")
	tc.addClaimFrom(copyName, fromClaim)
	tc.await("the provisioner has looked the source up", lookUp.Reached)
	tc.deleteClaim()
	tc.addClaim()
	tc.await("the new source is bound", func() bool {
		return slices.ContainsFunc(tc.claims(),
			func(c corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound })
	})
	tc.awaitCaches()
	if !tc.control {
		tc.faults.set("CreateVolume", answerLate)
	}
	lookUp.Release()
	tc.await("the backend has the copy", func() bool { return len(tc.mock.Volumes()) == 3 })
	close(copied)
	tc.expectCopyToHang()
	tc.deleteClaimNamed(copyName)
	return "the clone hangs, and then " + tc.expectLeak()
}

func leakRestoreSourceDeleted(tc *testCluster) string {
	tc.startWithSource(retryInterval)
	tc.addSnapshot(snapshotName)
	tc.await("the snapshot is ready", tc.snapshotIsReady)
	tc.startUncertainCopy(fromSnapshot)
	tc.deleteClaimNamed(copyName)
	tc.deleteSnapshot(snapshotName)
	tc.await("the content is gone", func() bool { return len(tc.contents()) == 0 })
	tc.awaitRetries()
	return tc.expectLeak()
}
