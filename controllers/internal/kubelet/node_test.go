package kubelet_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/hosting"
)

const (
	topologyKey = "topology.mock.csi.io/node"
	nodeIDs     = "csi.volume.kubernetes.io/nodeid"
	notReady    = `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`
)

func TestRegistration(t *testing.T) {
	run(t, driver.MockConfig{AttachLimit: 3}, func(c *cluster) {
		object := c.node()
		assert.Equal(t, map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true",
			nodeIDs: `{"mock.csi.io":"node-1"}`}, object.Annotations)
		assert.Subset(t, object.Labels, map[string]string{v1.LabelHostname: node, topologyKey: node})
		assert.EqualValues(t, 110, object.Status.Allocatable.Pods().Value())
		assert.Equal(t, object.UID, c.csiNode().OwnerReferences[0].UID)
		assert.Equal(t, []storagev1.CSINodeDriver{{
			Name: driverName, NodeID: node, TopologyKeys: []string{topologyKey},
			Allocatable: &storagev1.VolumeNodeResources{Count: ptr.To[int32](3)},
		}}, c.csiNode().Spec.Drivers)

		c.actions()
		c.restartKubelet()
		assert.Empty(t, c.actions(), "a restart changes nothing")

		c.Crash("plugin")
		c.Settle()
		assert.Len(t, c.csiNode().Spec.Drivers, 1, "the registrar outlives the plugin's container")
		c.restartKubelet()
		assert.Empty(t, c.csiNode().Spec.Drivers, "NodeGetInfo fails")
		c.Start("plugin")
		c.Settle()
		assert.Len(t, c.csiNode().Spec.Drivers, 1)

		c.machine.StopRegistrar("plugin")
		c.Crash("plugin")
		c.Settle()
		assert.Empty(t, c.csiNode().Spec.Drivers)
		assert.NotContains(t, c.node().Annotations, nodeIDs)
		assert.Contains(t, c.node().Labels, topologyKey)

		c.plugins = append(c.plugins, "late")
		late := driver.NewMock(driver.MockConfig{Name: "late.csi.io"})
		c.Add("late", hosting.OfMock(late, late.Driver()).Main(node))
		c.Start("late")
		c.Start("plugin")
		c.Settle()
		assert.Len(t, c.csiNode().Spec.Drivers, 2)
	})
}

func TestDriverChangesItsAnswers(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.backend.Configure(func(config *driver.MockConfig) { config.NodeID = "i-123" })
		c.restartKubelet()
		assert.Equal(t, "i-123", c.csiNode().Spec.Drivers[0].NodeID)

		c.backend.Configure(func(config *driver.MockConfig) { config.Zones = map[string]string{node: "elsewhere"} })
		c.machine.StopRegistrar("plugin")
		c.Crash("plugin")
		c.Start("plugin")
		c.Settle()
		assert.Empty(t, c.csiNode().Spec.Drivers, "a topology value may not change")
		assert.Equal(t, node, c.node().Labels[topologyKey])
	})
}

func TestBadTopologyKeepsOnlyItsDriverOut(t *testing.T) {
	run(t, driver.MockConfig{Zones: map[string]string{node: "not a label"}}, func(c *cluster) {
		c.patchNode(notReady)
		c.Settle()
		assert.Empty(t, c.csiNode().Spec.Drivers)
		assert.Equal(t, v1.ConditionTrue, c.node().Status.Conditions[0].Status)
	})
}

func TestReadyIsRestored(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.patchNode(notReady)
		c.Settle()
		assert.Equal(t, v1.ConditionTrue, c.node().Status.Conditions[0].Status)
		c.Crash("kubelet")
		c.patchNode(notReady)
		c.restartKubelet()
		assert.Equal(t, v1.ConditionTrue, c.node().Status.Conditions[0].Status)
	})
}

func TestDeletedNodeReturnsOnlyWithARestart(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.runPod()
		nodes := c.Client().CoreV1().Nodes()
		assert.NoError(t, nodes.Delete(ctx, node, metav1.DeleteOptions{}))
		c.deletePod("app")
		assert.Empty(t, c.Settle())
		_, err := nodes.Get(ctx, node, metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err))
		assert.Empty(t, c.backend.Mounts())

		c.restartKubelet()
		assert.Equal(t, c.node().UID, c.csiNode().OwnerReferences[0].UID)
		assert.Len(t, c.csiNode().Spec.Drivers, 1)
	})
}

func TestLimitIsReadPeriodically(t *testing.T) {
	run(t, driver.MockConfig{AttachLimit: 3}, func(c *cluster) {
		c.addDriver(storagev1.CSIDriverSpec{NodeAllocatableUpdatePeriodSeconds: ptr.To[int64](10)})
		assert.Less(t, c.Now(), time.Second, "settling does not wait for the period")
		for _, limit := range []int{2, 5} {
			c.backend.Configure(func(config *driver.MockConfig) { config.AttachLimit = limit })
			c.Advance(11 * time.Second)
			assert.EqualValues(t, limit, *c.csiNode().Spec.Drivers[0].Allocatable.Count)
		}
	})
}

func TestFullNode(t *testing.T) {
	hour := ptr.To[int64](3600)
	for _, test := range []struct {
		period *int64
		code   codes.Code
		state  string
		limit  int32
	}{
		{hour, codes.ResourceExhausted, "Failed VolumeAttachmentLimitExceeded", 1},
		{hour, codes.Internal, "Pending ContainerCreating", 3},
		{nil, codes.ResourceExhausted, "Pending ContainerCreating", 3},
	} {
		run(t, driver.MockConfig{AttachLimit: 3}, func(c *cluster) {
			c.addDriver(storagev1.CSIDriverSpec{NodeAllocatableUpdatePeriodSeconds: test.period})
			c.backend.Configure(func(config *driver.MockConfig) { config.AttachLimit = 1 })
			c.addVolume()
			c.addAttachment(storagev1.VolumeAttachmentStatus{AttachError: &storagev1.VolumeError{Message: "no",
				ErrorCode: ptr.To(int32(test.code))}})
			c.addPod("app")
			c.Settle()
			assert.Equal(t, test.state, c.state("app"))
			assert.Equal(t, test.limit, *c.csiNode().Spec.Drivers[0].Allocatable.Count)
			assert.Less(t, c.Now(), 5*time.Minute)
		})
	}
}
