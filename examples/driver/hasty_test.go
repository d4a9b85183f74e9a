package disks_test

import (
	"slices"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
	disks "github.com/csisim/csisim/examples/driver"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

func TestAHastyDriverIsBlamed(t *testing.T) {
	result := scenarios.Play(func(c *scenarios.Cluster) {
		cloud := newFakeCloud()
		c.Install(driver.Driver{
			Controller: func(driver.Host) csi.ControllerServer { return &disks.Driver{Cloud: cloud, Hasty: true} },
			Backend:    cloud.State,
		})
		c.Fail("driver after-create", "")
		c.ApplyFile("testdata/class.yaml")
		c.ApplyFile("testdata/app.yaml")
		c.Until("provisioner CreateVolume --reply")
		c.DeleteFile("testdata/app.yaml")
	})
	require.NotEmpty(t, result.Failures)
	assert.Contains(t, result.Failures[0], "false-final-error (blame: driver)")
}

func TestAnAdministratorsDoingIsNotTheDrivers(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		cloud := newFakeCloud()
		c.Install(driver.Driver{Controller: func(driver.Host) csi.ControllerServer { return &disks.Driver{Cloud: cloud} }, Backend: cloud.State})
		c.ApplyFile("testdata/class.yaml")
		c.ApplyFile("testdata/app.yaml")
		c.Settle()
		require.Len(c, cloud.disks, 1)
		c.ChangeBackend(func() { clear(cloud.disks) })
		c.DeleteFile("testdata/app.yaml")
	})
}

// The driver has no guard against two calls for one volume, which shows once they may overlap.
// But no driver can take back a request that is slow to reach its cloud, so the leak is only a warning.
func TestALateCreateLeaksAVolume(t *testing.T) {
	result := scenarios.Play(func(c *scenarios.Cluster) {
		cloud := newFakeCloud()
		c.Install(driver.Driver{
			Controller: func(driver.Host) csi.ControllerServer { return &disks.Driver{Cloud: cloud} }, Backend: cloud.State, Overlap: true,
		})
		c.Hold("driver before-create", scenarios.Times(1))
		c.ApplyFile("testdata/class.yaml")
		c.ApplyFile("testdata/app.yaml")
		c.Advance(time.Minute)
		c.DeleteFile("testdata/app.yaml")
		c.Settle()
	})
	assert.Empty(t, result.Failures)
	assert.True(t, slices.ContainsFunc(result.Findings, func(f trace.Finding) bool { return f.Check == "volume-leak" && f.Warning }), "%v", result.Findings)
}
