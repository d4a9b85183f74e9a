package findings

import (
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/names"
)

// attachmentsVersion returns the resourceVersion of a fresh list of VolumeAttachments.
func (tc *testCluster) attachmentsVersion() string {
	return list(tc, tc.Client.StorageV1().VolumeAttachments().List).ResourceVersion
}

// lagAttachments makes a link's VolumeAttachments stay at a version until the hold is released. In a control, they stay
// at the latest version.
func (tc *testCluster) lagAttachments(link *plane.Link, version string) *plane.Hold {
	if tc.control {
		version = tc.attachmentsVersion()
	}
	link.ListAt(attachments, version)
	return link.HoldWatch(attachments)
}

func attacherStaleList(tc *testCluster) string {
	attacher := tc.link(names.Attacher)
	tc.startAllWithManager()
	tc.addBoundClaim()
	tc.runPod()
	detach := tc.faults.delay("ControllerUnpublishVolume")
	tc.deletePod()
	tc.await("the driver is asked to detach", func() bool { return tc.faults.count("ControllerUnpublishVolume") > 0 })
	detaching := tc.attachmentsVersion()
	detach()
	tc.await("the volume is detached", tc.nothingIsAttached)
	tc.awaitCaches()
	tc.runPod()
	for _, replica := range tc.deployed[names.Attacher] {
		tc.do(replica.Crash)
		tc.lagAttachments(attacher, detaching)
		tc.do(replica.Start)
	}
	return tc.expectDetachUnderPod()
}

func controllerStaleList(tc *testCluster) string {
	link, first := tc.startAllWithManager()
	tc.addBoundClaim()
	before := tc.attachmentsVersion()
	// The controller must stop before it has written volumesAttached, from which the next one would learn of the volume.
	attach := tc.faults.delay("ControllerPublishVolume")
	tc.placePod()
	tc.await("there is a VolumeAttachment", func() bool { return len(tc.attachments()) == 1 })
	first.Stop()
	attach()
	tc.deletePod()
	watch := tc.lagAttachments(link, before)
	tc.do(tc.startManager(link).Ready)
	// The controller reads VolumeAttachments only at its start, so the lag must outlast that.
	tc.awaitRetries()
	watch.Release()
	return tc.expectForgottenAttachment()
}
