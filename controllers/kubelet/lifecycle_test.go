package kubelet_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/driver"
)

func TestLifecycle(t *testing.T) {
	run(t, driver.MockConfig{}, func(c *cluster) {
		c.actions()
		c.addVolume()
		c.addPod("app")
		c.Settle()
		assert.Equal(t, "Pending ContainerCreating", c.state("app"))
		assert.Equal(t, []v1.UniqueVolumeName{uniqueName}, c.node().Status.VolumesInUse)
		assert.Equal(t, []string{"patch-status pod", "patch-status node"}, c.actions())

		c.attach()
		c.Settle()
		assert.Equal(t, "Running ready", c.state("app"))
		assert.Equal(t, []string{"NodeStageVolume", "NodePublishVolume", "patch-status pod"}, c.actions())

		c.deletePod("app")
		c.Settle()
		assert.Equal(t, []string{"patch-status pod", "NodeUnpublishVolume", "delete pod", "NodeUnstageVolume", "patch-status node"}, c.actions())
		assert.Equal(t, "gone", c.state("app"))
		c.assertTornDown()
		assert.Empty(t, c.warnings())
		assert.Less(t, c.Now(), time.Second, "no timer should have been waited for")
	})
}
