package findings

import (
	"net/http"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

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

func deposedLeaderSnapshot(tc *testCluster) string {
	tc.replicas[names.Snapshotter] = 2
	tc.startWithSource(longTimeout)
	if tc.err != nil {
		return ""
	}
	leader := tc.deployed[names.Snapshotter][0]
	leader.FreezeAfter(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, contents)
	})
	tc.addSnapshot(snapshotName)
	tc.await("the standby has made the snapshot ready", tc.snapshotIsReady)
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
