package findings

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/names"
)

// startWithMount starts everything, and a pod whose volume a real kubelet has mounted.
func (tc *testCluster) startWithMount() {
	tc.startAllWithManager()
	tc.addBoundClaim()
	tc.runPod()
	tc.await("the volume is published", tc.isPublished)
}

func (tc *testCluster) isStaged() bool {
	return slices.ContainsFunc(tc.mock.Mounts(), func(m driver.Mount) bool { return m.Staging })
}

func (tc *testCluster) isPublished() bool {
	return slices.ContainsFunc(tc.mock.Mounts(), func(m driver.Mount) bool { return !m.Staging })
}

// endControl lets a slow call return, and waits until the volume is deleted.
func (tc *testCluster) endControl(release func()) {
	if tc.control {
		release()
		tc.await("all is well", func() bool { return len(tc.mock.Volumes())+len(tc.mock.Mounts())+len(tc.volumes()) == 0 })
	}
}

func deleteBeforeUnstage(tc *testCluster) string {
	tc.mock.Configure(func(c *driver.MockConfig) { c.NoAttach = !tc.control })
	create(tc, tc.Client.StorageV1().CSIDrivers().Create, &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: tc.mock.Name()}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(tc.mock.Attaches())},
	})
	unstage := tc.faults.delay("NodeUnstageVolume")
	defer unstage()
	tooEarly := tc.faults.calledWhile("DeleteVolume", tc.isStaged)
	tc.startWithMount()
	tc.deletePod()
	tc.deleteClaim()
	tc.expectEvent("DeleteVolume is called on a staged volume", tooEarly)
	tc.endControl(unstage)
	return "DeleteVolume is called on a staged volume, if the driver does not attach"
}

func forceDetachMounted(tc *testCluster) string {
	unpublish := tc.faults.delay("NodeUnpublishVolume")
	defer unpublish()
	tooEarly := tc.faults.calledWhile("DeleteVolume", tc.isPublished)
	tc.startWithMount()
	tc.do(func() error { return tc.podClient().Delete(tc.ctx, podName, *metav1.NewDeleteOptions(0)) })
	if !tc.control {
		patch(tc, tc.Client.CoreV1().Nodes().Patch, "node-1",
			`{"spec":{"taints":[{"key":"node.kubernetes.io/out-of-service","value":"nodeshutdown","effect":"NoExecute"}]}}`)
	}
	tc.deleteClaim()
	tc.expectEvent("DeleteVolume is called on a mounted volume", tooEarly)
	tc.endControl(unpublish)
	return "DeleteVolume is called on a volume that is mounted on a node that is out of service"
}

// staleAttachment has as its control a driver that can say where its volumes are attached.
func staleAttachment(tc *testCluster) string {
	if tc.control {
		tc.mock.Configure(func(c *driver.MockConfig) {
			c.ControllerCapabilities = []csi.ControllerServiceCapability_RPC_Type{
				csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME,
				csi.ControllerServiceCapability_RPC_LIST_VOLUMES, csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES,
			}
		})
	}
	tc.flags[names.Attacher] = []string{"--reconcile-sync=" + resync.String()}
	tc.startWithMount()
	tc.do(tc.node.Remove)
	tc.delete(tc.Client.CoreV1().Nodes().Delete, "node-1")
	tc.faults.set("NodeStageVolume", nil)
	tc.addNode("node-1")
	tc.await("the new kubelet tries to mount", func() bool { return tc.faults.count("NodeStageVolume") > 0 })
	tc.expectOutcome("only the VolumeAttachment says attached", func() bool {
		found := tc.attachments()
		return len(found) == 1 && found[0].Status.Attached && !tc.diskIsAttached() && !tc.isStaged() && len(tc.pods()) == 1
	}, tc.isPublished)
	return "on a node's new machine every mount fails, and the VolumeAttachment says attached"
}

func limitBeforeCSINode(tc *testCluster) string {
	tc.mock.Configure(func(c *driver.MockConfig) { c.AttachLimit, c.NoTopology = 1, true })
	register := tc.faults.delay("NodeGetInfo")
	defer register()
	tc.startControllers()
	tc.startDriver(longTimeout)
	tc.ready()
	node := tc.addNode("node-1")
	if tc.control {
		register()
		tc.do(node.Ready)
		tc.awaitCaches()
	}
	for _, name := range []string{claimName, copyName} {
		tc.addClaimFrom(name, nil)
		tc.awaitBound()
		create(tc, tc.podClient().Create, newPod(name, name))
	}
	scheduled := func() int {
		return len(slices.DeleteFunc(tc.pods(), func(p corev1.Pod) bool { return p.Spec.NodeName == "" }))
	}
	tc.await("a pod is scheduled", func() bool { return scheduled() > 0 })
	tc.expectEvent("both pods are scheduled", func() bool { return scheduled() == 2 })
	register()
	tc.do(node.Ready)
	tc.expectOutcome("the node has more VolumeAttachments than its limit",
		func() bool { return len(tc.attachments()) == 2 && len(tc.mock.Attachments()) == 1 }, tc.podRuns)
	return "a node with a limit of one volume gets two pods and two VolumeAttachments"
}
