package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const full = "0/2 nodes are available: 2 node(s) exceed max volume count." + noVictims

func (c *cluster) register(node string, limit int32) {
	c.t.Helper()
	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}}
	for _, name := range []string{driver, "ebs.csi.aws.com"} {
		csiNode.Spec.Drivers = append(csiNode.Spec.Drivers,
			storagev1.CSINodeDriver{Name: name, NodeID: node, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}})
	}
	c.ok(c.Client().StorageV1().CSINodes().Create(ctx, csiNode, create))
}

func TestTheLimitCountsVolumesThatAreStillDetaching(t *testing.T) {
	run(t, func(c *cluster) {
		c.register("node-1", 1)
		c.register("node-2", 0)
		c.addBound(newVolume("old", "", "1Gi"))
		c.addBound(newVolume("new", "", "1Gi"))
		assert.Equal(t, "node-1", c.schedule(newPod("first", "old")))
		attachments := c.Client().StorageV1().VolumeAttachments()
		c.ok(attachments.Create(ctx, &storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: "old"},
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: driver, NodeName: "node-1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("old")},
			},
		}, create))
		assert.Equal(t, "node-1", c.schedule(newPod("sharer", "old")))
		assert.Equal(t, full, c.schedule(newPod("second", "new")))

		c.removePod("first")
		c.removePod("sharer")
		assert.Equal(t, full, c.settled("second"))
		assert.NoError(t, attachments.Delete(ctx, "old", metav1.DeleteOptions{}))
		assert.Equal(t, "node-1", c.settled("second"))
	})
}

func TestTheLimitCountsVolumesThatDoNotExistYet(t *testing.T) {
	run(t, func(c *cluster) {
		c.register("node-1", 1)
		c.register("node-2", 0)
		c.startWaiting()
		c.addClaim(newClaim("more", "late"))
		c.addPod(newPod("second", "more"))
		c.Advance(time.Second)
		assert.Equal(t, full, c.outcome("second"))
	})
}

func TestOfInlineVolumesOnlyMigratedOnesCount(t *testing.T) {
	run(t, func(c *cluster) {
		c.register("node-1", 0)
		c.register("node-2", 0)
		inline := func(name string, source v1.VolumeSource) *v1.Pod {
			pod := newPod(name)
			pod.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: source}}
			return pod
		}
		assert.Equal(t, "node-1", c.schedule(inline("csi", v1.VolumeSource{CSI: &v1.CSIVolumeSource{Driver: driver}})))
		assert.Equal(t, full, c.schedule(inline("ebs",
			v1.VolumeSource{AWSElasticBlockStore: &v1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1"}})))
	})
}

func TestANodeWithoutTheDriverHasNoLimitUnlessTheDriverOptsIn(t *testing.T) {
	run(t, func(c *cluster) {
		c.addBound(newVolume("data", "", "1Gi"))
		assert.Equal(t, "node-1", c.schedule(newPod("early", "data")))

		c.ok(c.Client().StorageV1().CSIDrivers().Create(ctx, &storagev1.CSIDriver{
			ObjectMeta: metav1.ObjectMeta{Name: driver},
			Spec:       storagev1.CSIDriverSpec{PreventPodSchedulingIfMissing: new(true)},
		}, create))
		assert.Equal(t, "0/2 nodes are available: 2 mock.csi.io CSI driver is not installed on the node."+noVictims,
			c.schedule(newPod("pod", "data")))
		c.register("node-2", 1)
		assert.Equal(t, "node-2", c.settled("pod"))
	})
}
