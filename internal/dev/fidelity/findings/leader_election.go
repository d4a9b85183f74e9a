package findings

import (
	"context"
	"net/http"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/names"
)

func leaderFrozen(tc *testCluster) string {
	tc.replicas[names.Attacher] = 2
	tc.startAll(longTimeout)
	if tc.err != nil {
		return ""
	}
	leader := tc.deployed[names.Attacher][0]
	leader.FreezeAfter(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/volumeattachments/")
	})
	tc.addClaim()
	tc.addPod("node-1")
	tc.await("the standby has the Lease", func() bool {
		return slices.ContainsFunc(list(tc, tc.Client.CoordinationV1().Leases(metav1.NamespaceDefault).List).Items,
			func(l coordinationv1.Lease) bool {
				return ptr.Deref(l.Spec.HolderIdentity, "") == tc.deployed[names.Attacher][1].Name
			})
	})
	tc.await("the volume is attached", func() bool {
		return slices.ContainsFunc(tc.attachments(), func(a storagev1.VolumeAttachment) bool { return a.Status.Attached })
	})
	tc.deletePod()
	tc.await("the volume is detached", func() bool { return len(tc.attachments()) == 0 && len(tc.mock.Attachments()) == 0 })
	tc.do(leader.Thaw)
	tc.await("the old leader has exited", leader.Exited)
	tc.expectLasting("the disk is attached again",
		func() bool { return len(tc.attachments()) == 0 && len(tc.mock.Attachments()) == 1 })
	return "the old leader attaches a disk that has no pod or VolumeAttachment, and exits"
}

// snapshotPastFrozenLeader freezes the leading snapshotter as it begins a snapshot, which the standby then finishes.
func (tc *testCluster) snapshotPastFrozenLeader() *plane.Replica {
	tc.replicas[names.Snapshotter] = 2
	tc.startWithSource(longTimeout)
	if tc.err != nil {
		return nil
	}
	leader := tc.deployed[names.Snapshotter][0]
	leader.FreezeAfter(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, contents)
	})
	tc.addSnapshot(snapshotName)
	tc.await("the standby has made the snapshot ready", tc.snapshotIsReady)
	return leader
}

func deposedLeaderSnapshot(tc *testCluster) string {
	leader := tc.snapshotPastFrozenLeader()
	if tc.err != nil {
		return ""
	}
	if tc.control {
		tc.do(leader.Thaw)
		tc.await("the old leader has exited", leader.Exited)
	}
	tc.deleteSnapshot(snapshotName)
	tc.await("the snapshot is gone", tc.noSnapshotIsLeft)
	if !tc.control {
		tc.do(leader.Thaw)
		tc.await("the old leader has exited", leader.Exited)
	}
	return tc.expectLeakedSnapshot()
}

// deposedLeaderCreate gives the class a Secret, because reading it is the provisioner's last request before CreateVolume.
func deposedLeaderCreate(tc *testCluster) string {
	const secret = "backend"
	create(tc, tc.Client.CoreV1().Secrets(metav1.NamespaceDefault).Create, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secret}})
	tc.delete(tc.Client.StorageV1().StorageClasses().Delete, className)
	create(tc, tc.Client.StorageV1().StorageClasses().Create, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: className}, Provisioner: tc.mock.Name(),
		Parameters: map[string]string{
			"csi.storage.k8s.io/provisioner-secret-name":      secret,
			"csi.storage.k8s.io/provisioner-secret-namespace": metav1.NamespaceDefault,
		},
	})
	tc.replicas[names.Provisioner] = 2
	tc.startAll(longTimeout)
	if tc.err != nil {
		return ""
	}
	leader := tc.deployed[names.Provisioner][0]
	leader.FreezeAfter(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/secrets/"+secret) })
	thaw := func() {
		tc.faults.set("CreateVolume", answerLate)
		tc.do(leader.Thaw)
		tc.await("the old leader has exited", leader.Exited)
	}
	tc.addBoundClaim()
	if tc.control {
		thaw()
	}
	tc.deleteClaim()
	tc.await("the standby has deleted the volume", func() bool { return len(tc.volumes())+len(tc.mock.Volumes()) == 0 })
	if !tc.control {
		thaw()
	}
	return tc.expectLeak()
}

func deposedLeaderStatus(tc *testCluster) string {
	leader := tc.snapshotPastFrozenLeader()
	if tc.err != nil {
		return ""
	}
	tc.awaitCaches()
	tc.faults.set("CreateSnapshot", func(context.Context, int, func()) error {
		return status.Error(codes.Unavailable, "the backend does not answer")
	})
	if !tc.control {
		tc.do(leader.Thaw)
	}
	hasHandle := func() bool {
		return slices.ContainsFunc(tc.contents(), func(c snapshotv1.VolumeSnapshotContent) bool {
			return c.Status != nil && c.Status.SnapshotHandle != nil
		})
	}
	tc.expectEvent("the content loses its handle", func() bool { return !hasHandle() && !tc.contentIsReady() })
	tc.faults.set("CreateSnapshot", nil)
	tc.expect("a later sync restores the handle", tc.within(longTimeout, hasHandle))
	return "the old leader's error replaces the status of a ready content, until CreateSnapshot succeeds again"
}
