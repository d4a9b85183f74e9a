package findings

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	storagev1 "k8s.io/api/storage/v1"
)

func doublePublish(s *stage) string {
	s.startAll(patience)
	return s.repeated("ControllerPublishVolume", func() {
		s.addPod("node-1")
		s.await("the volume is attached", func() bool {
			return slices.ContainsFunc(s.attachments(), func(a storagev1.VolumeAttachment) bool { return a.Status.Attached })
		})
		s.deletePod()
		s.await("the volume is detached", func() bool { return len(s.attachments()) == 0 })
	})
}

func restartAfterVolumeIsGone(s *stage) string {
	first := s.startControllers()
	s.ready()
	s.addStaticVolume()
	s.addClaim()
	s.addPod("node-1")
	s.await("there is a VolumeAttachment", func() bool { return len(s.attachments()) == 1 })
	s.deletePod()
	s.deleteClaim()
	s.delete(s.volumeClient().Delete, staticName)
	s.awaitNoVolume()
	first.Stop()
	s.startAll(patience)
	s.awaitSilence()
	s.lasts("the VolumeAttachment stays", func() bool {
		attachments := s.attachments()
		return len(attachments) == 1 && attachments[0].DeletionTimestamp == nil
	})
	return "a VolumeAttachment stays, with no pod, claim or PersistentVolume"
}

func uncertainMultiAttach(s *stage) string {
	unavailable := status.Error(codes.Unavailable, "the backend does not answer")
	s.gate.set("ControllerPublishVolume", func(_ context.Context, _ int, serve func()) error {
		serve()
		return unavailable
	})
	s.gate.set("ControllerUnpublishVolume", func(context.Context, int, func()) error { return unavailable })
	s.startAll(patience)
	s.addClaim()
	s.awaitBound()
	s.addPod("node-1")
	s.await("the backend has attached the volume", func() bool { return len(s.mock.Attachments()) == 1 })
	s.deletePod()
	s.addPod("node-2")
	s.lasts("a second node is asked for", func() bool { return len(s.attachments()) == 2 && len(s.mock.Attachments()) == 1 })
	return "a ReadWriteOnce volume that is attached to node-1 has a VolumeAttachment for node-2 too"
}
