package findings

import (
	"net/http"

	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/names"
)

const attachments = "volumeattachments"

func (tc *testCluster) deliver(write *plane.LateWrite) {
	tc.do(func() error { return write.Deliver(tc.ctx) })
}

func (tc *testCluster) deletePodAndDetach() {
	tc.deletePod()
	tc.await("the volume is detached", tc.nothingIsAttached)
}

// replacePod runs two pods in turn, and delivers a write of the first one's detach once the second runs. In a control,
// the write lands between the two.
func (tc *testCluster) replacePod(link *plane.Link, method string) {
	tc.addBoundClaim()
	tc.runPod()
	tc.awaitCaches()
	write := link.DelayWrite(method, attachments)
	tc.deletePodAndDetach()
	if tc.control {
		tc.deliver(write)
	}
	tc.awaitCaches()
	tc.runPod()
	if !tc.control {
		tc.deliver(write)
	}
}

func (tc *testCluster) expectDetachUnderPod() string {
	const harm = "the volume of a running pod is detached"
	tc.expectEvent(harm, func() bool { return !tc.diskIsAttached() && tc.podRuns() })
	return harm
}

// expectForgottenAttachment first changes the Node. A controller that knows of the attachment presumes that it is mounted
// until then, and would look like one that does not.
func (tc *testCluster) expectForgottenAttachment() string {
	patch(tc, tc.Client.CoreV1().Nodes().Patch, "node-1", `{"metadata":{"annotations":{"touched":"yes"}}}`)
	tc.expectOutcome("the VolumeAttachment stays", func() bool {
		found := tc.attachments()
		return len(found) == 1 && found[0].DeletionTimestamp == nil && tc.diskIsAttached() && len(tc.pods()) == 0
	}, tc.nothingIsAttached)
	return "a VolumeAttachment stays and its volume is attached, with no pod"
}

func lateDelete(tc *testCluster) string {
	manager, _ := tc.startAllWithManager()
	tc.replacePod(manager, http.MethodDelete)
	return tc.expectDetachUnderPod()
}

func latePatch(tc *testCluster) string {
	attacher := tc.link(names.Attacher)
	tc.startAllWithManager()
	tc.replacePod(attacher, http.MethodPatch)
	tc.awaitCaches()
	tc.deletePod()
	tc.expectOutcome("the volume stays attached",
		func() bool { return len(tc.attachments()) == 0 && tc.diskIsAttached() }, tc.nothingIsAttached)
	return "a volume stays attached, with no pod or VolumeAttachment"
}

func lateCreate(tc *testCluster) string {
	manager, _ := tc.startAllWithManager()
	write := manager.DelayWrite(http.MethodPost, attachments)
	tc.addBoundClaim()
	tc.runPod()
	if tc.control {
		tc.deliver(write)
	}
	tc.deletePodAndDetach()
	tc.awaitCaches()
	if !tc.control {
		tc.deliver(write)
	}
	return tc.expectForgottenAttachment()
}
