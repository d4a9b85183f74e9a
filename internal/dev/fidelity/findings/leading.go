package findings

import (
	"net/http"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func leaderFrozen(s *stage) string {
	s.replicas["attacher"] = 2
	s.startAll(patience)
	if s.err != nil {
		return ""
	}
	leader := s.deployed["attacher"][0]
	leader.FreezeAfter(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/volumeattachments/")
	})
	s.addClaim()
	s.addPod("node-1")
	s.await("the standby has the Lease", func() bool {
		return slices.ContainsFunc(list(s, s.Client.CoordinationV1().Leases(metav1.NamespaceDefault).List).Items, func(l coordinationv1.Lease) bool {
			return ptr.Deref(l.Spec.HolderIdentity, "") == s.deployed["attacher"][1].Name
		})
	})
	s.await("the volume is attached", func() bool {
		return slices.ContainsFunc(s.attachments(), func(a storagev1.VolumeAttachment) bool { return a.Status.Attached })
	})
	s.deletePod()
	s.await("the volume is detached", func() bool { return len(s.attachments()) == 0 && len(s.mock.Attachments()) == 0 })
	s.do(leader.Thaw)
	s.await("the old leader has exited", leader.Exited)
	s.lasts("the disk is attached again", func() bool { return len(s.attachments()) == 0 && len(s.mock.Attachments()) == 1 })
	return "the old leader attaches a disk that has no pod or VolumeAttachment, and exits"
}

func deposedLeaderSnapshot(s *stage) string {
	s.replicas[snapshotter] = 2
	s.startWithSource(patience)
	if s.err != nil {
		return ""
	}
	leader := s.deployed[snapshotter][0]
	leader.FreezeAfter(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, contents)
	})
	s.addSnapshot(snapshotName)
	s.await("the standby has made the snapshot ready", s.snapshotIsReady)
	if s.control {
		s.do(leader.Thaw)
		s.await("the old leader has exited", leader.Exited)
	}
	s.deleteSnapshot(snapshotName)
	s.await("the snapshot is gone", s.noSnapshotIsLeft)
	if !s.control {
		s.do(leader.Thaw)
		s.await("the old leader has exited", leader.Exited)
	}
	return s.endsInLeakedSnapshot()
}
