package findings

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/internal/names"
)

func doublePublish(tc *testCluster) string {
	tc.startAll(longTimeout)
	return tc.repeated("ControllerPublishVolume", func() {
		tc.addPod("node-1")
		tc.await("the volume is attached", func() bool {
			return slices.ContainsFunc(tc.attachments(), func(a storagev1.VolumeAttachment) bool { return a.Status.Attached })
		})
		tc.deletePod()
		tc.await("the volume is detached", func() bool { return len(tc.attachments()) == 0 })
	})
}

func restartAfterVolumeIsGone(tc *testCluster) string {
	tc.addNode("node-1")
	first := tc.startControllers()
	tc.ready()
	tc.addStaticVolume()
	tc.addClaim()
	tc.addPod("node-1")
	tc.await("there is a VolumeAttachment", func() bool { return len(tc.attachments()) == 1 })
	tc.deletePod()
	tc.deleteClaim()
	tc.delete(tc.volumeClient().Delete, staticName)
	tc.awaitNoVolume()
	first.Stop()
	tc.startControllers()
	tc.startDriver(longTimeout)
	tc.ready()
	tc.awaitRetries()
	tc.expectLasting("the VolumeAttachment stays", func() bool {
		attachments := tc.attachments()
		return len(attachments) == 1 && attachments[0].DeletionTimestamp == nil
	})
	return "a VolumeAttachment stays, with no pod, claim or PersistentVolume"
}

func uncertainMultiAttach(tc *testCluster) string {
	unavailable := status.Error(codes.Unavailable, "the backend does not answer")
	tc.faults.set("ControllerPublishVolume", func(_ context.Context, _ int, serve func()) error {
		serve()
		return unavailable
	})
	tc.faults.set("ControllerUnpublishVolume", func(context.Context, int, func()) error { return unavailable })
	tc.addNode("node-2")
	tc.startAll(longTimeout)
	tc.addClaim()
	tc.awaitBound()
	tc.addPod("node-1")
	tc.await("the backend has attached the volume", func() bool { return len(tc.mock.Attachments()) == 1 })
	tc.deletePod()
	tc.addPod("node-2")
	tc.expectLasting("a second node is asked for",
		func() bool { return len(tc.attachments()) == 2 && len(tc.mock.Attachments()) == 1 })
	return "a ReadWriteOnce volume that is attached to node-1 has a VolumeAttachment for node-2 too"
}

func deleteBeforeDetach(tc *testCluster) string {
	provisioner := tc.link(names.Provisioner)
	tc.startAllWithManager()
	if !tc.control {
		provisioner.HoldWatch(attachments)
	}
	detach := tc.faults.delay("ControllerUnpublishVolume")
	defer detach()
	tooEarly := tc.faults.calledWhile("DeleteVolume", tc.diskIsAttached)
	tc.addBoundClaim()
	tc.runPod()
	tc.deletePod()
	tc.deleteClaim()
	tc.expectEvent("DeleteVolume is called on an attached volume", tooEarly)
	tc.endControl(detach)
	return "DeleteVolume is called on an attached volume"
}

// maxWaitForUnmount is the attach-detach controller's ReconcilerMaxWaitForUnmountDuration, which no flag changes.
const maxWaitForUnmount = 6 * time.Minute

// overdueDetach has as its control an unstage that takes only seconds.
func overdueDetach(tc *testCluster) string {
	manager, _ := tc.startAllWithManager()
	tc.addBoundClaim()
	tc.runPod()
	unstage := tc.faults.delay("NodeUnstageVolume")
	defer unstage()
	detached := tc.faults.calledWhile("ControllerUnpublishVolume", tc.isPublished)
	tc.deletePod()
	tc.awaitRetries()
	if !tc.control {
		tc.within(maxWaitForUnmount, func() bool { return false })
	}
	report := manager.HoldRequest(http.MethodPatch, "nodes")
	unstage()
	tc.await("the controller takes the volume off volumesAttached", report.Reached)
	tc.runPod()
	report.Release()
	tc.expectEvent("the volume of a running pod is detached", detached)
	return "after an unstage of six minutes on a healthy node, the next pod's mounted volume is detached"
}

// staleFinalizerPatch has no fault. The link only reports the answer to the attacher's patch.
func staleFinalizerPatch(tc *testCluster) string {
	attacher := tc.link(names.Attacher)
	tc.startAllWithManager()
	for attempt := 1; attempt <= attempts && tc.err == nil; attempt++ {
		tc.addBoundClaim()
		tc.runPod()
		answer := attacher.HoldAnswer(http.MethodPatch, "persistentvolumes")
		answer.Release()
		tc.deletePod()
		tc.deleteClaim()
		tc.awaitNoVolume()
		if answer.Status() == http.StatusUnprocessableEntity {
			return fmt.Sprintf("the attacher's patch of a PersistentVolume's finalizers is refused with no fault, for claim %d", attempt)
		}
	}
	tc.expect("the attacher's patch was refused", false)
	return ""
}
