package findings

import (
	"context"
	"net/http"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
)

var (
	fromClaim    = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: claimName}
	fromSnapshot = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: snapshotName}
)

// copyInDoubt leaves a second claim whose volume exists, unknown to the provisioner. A control lets a retry end the doubt.
func (s *stage) copyInDoubt(source *corev1.TypedLocalObjectReference) {
	s.gate.set("CreateVolume", answerLate)
	s.addClaimFrom(copyName, source)
	s.await("the backend has the copy", func() bool { return len(s.mock.Volumes()) == 2 })
	if s.control {
		s.gate.set("CreateVolume", nil)
		s.awaitBound()
	}
}

// expectCopyToHang lets the driver answer at once again, so that any retry would bind the copy.
func (s *stage) expectCopyToHang() {
	s.awaitSilence()
	s.gate.set("CreateVolume", nil)
	is := func(phase corev1.PersistentVolumeClaimPhase) func() bool {
		return func() bool {
			return slices.ContainsFunc(s.claims(), func(c corev1.PersistentVolumeClaim) bool { return c.Name == copyName && c.Status.Phase == phase })
		}
	}
	s.ends("the copy stays Pending", is(corev1.ClaimPending), is(corev1.ClaimBound))
}

func leakCloneSourceDeleted(s *stage) string {
	s.startAll(retry)
	s.addClaim()
	s.awaitBound()
	s.copyInDoubt(fromClaim)
	s.delete(s.claimClient().Delete, claimName)
	s.expectCopyToHang()
	s.expect("the source stays", s.control || len(s.claims()) == 2)
	s.deleteClaimNamed(copyName)
	s.await("the source is gone", func() bool { return len(s.claims())+len(s.volumes()) == 0 })
	return "both claims hang, and then " + s.expectLeak()
}

func leakSourceReplaced(s *stage) string {
	provisioner := s.link("provisioner")
	s.startAll(retry)
	s.addClaim()
	s.awaitBound()
	s.awaitCaches()
	// The old volume must still be there to be copied.
	copied := make(chan struct{})
	s.gate.set("DeleteVolume", func(ctx context.Context, _ int, serve func()) error { return serveAfter(ctx, copied, serve) })
	lookUp := provisioner.HoldAnswer(http.MethodGet, "persistentvolumes")
	s.addClaimFrom(copyName, fromClaim)
	s.await("the provisioner has looked the source up", lookUp.Reached)
	s.deleteClaim()
	s.addClaim()
	s.await("the new source is bound", func() bool {
		return slices.ContainsFunc(s.claims(), func(c corev1.PersistentVolumeClaim) bool { return c.Status.Phase == corev1.ClaimBound })
	})
	s.awaitCaches()
	if !s.control {
		s.gate.set("CreateVolume", answerLate)
	}
	lookUp.Release()
	s.await("the backend has the copy", func() bool { return len(s.mock.Volumes()) == 3 })
	close(copied)
	s.expectCopyToHang()
	s.deleteClaimNamed(copyName)
	return "the clone hangs, and then " + s.expectLeak()
}

func leakRestoreSourceDeleted(s *stage) string {
	s.startWithSource(retry)
	s.addSnapshot(snapshotName)
	s.await("the snapshot is ready", s.snapshotIsReady)
	s.copyInDoubt(fromSnapshot)
	s.deleteClaimNamed(copyName)
	s.deleteSnapshot(snapshotName)
	s.await("the content is gone", func() bool { return len(s.contents()) == 0 })
	s.awaitSilence()
	return s.expectLeak()
}
