package scenarios_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
)

// This is the README's example.
func TestLostReply(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		c.Fail("provisioner CreateVolume --reply", "DeadlineExceeded")
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
		assertions.ClaimBound(c, "default/data")
		assertions.Called(c, "CreateVolume", 2)
	})
}

func ExamplePlay() {
	result := scenarios.Play(func(c *scenarios.Cluster) {
		backend := c.Mock(driver.MockConfig{})
		c.ApplyFile("testdata/claim.yaml")
		c.Until("provisioner CreateVolume --reply")
		c.Crash("provisioner")
		c.Delete("pvc/data")
		c.Settle()
		c.Start("provisioner")
		c.Settle()
		volumes, _ := c.Objects("pv")
		fmt.Println("PersistentVolumes:", len(volumes), "disks:", len(backend.Volumes()))
	})
	fmt.Println("passed:", result.Passed())
	// Output:
	// PersistentVolumes: 0 disks: 1
	// passed: true
}

func TestAClusterIsATestingT(t *testing.T) {
	reached := false
	result := scenarios.Play(func(c *scenarios.Cluster) {
		assert.Equal(c, 1, 2)
		assertions.Exists(c, "pvc/data")
		require.Fail(c, "stop")
		reached = true
	})
	assert.False(t, reached)
	require.Len(t, result.Failures, 3)
	for _, failure := range result.Failures {
		assert.Regexp(t, `^cluster_test.go:\d+: `, failure)
	}
}
