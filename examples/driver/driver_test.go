package disks_test

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/driver"
	disks "github.com/csisim/csisim/examples/driver"
	"github.com/csisim/csisim/scenarios"
)

func install(c *scenarios.Cluster) {
	cloud := newFakeCloud()
	c.Install(driver.Driver{
		Controller: func(driver.Host) csi.ControllerServer { return &disks.Driver{Cloud: cloud} },
		Backend:    cloud.State,
	})
	c.Sidecar("provisioner", "--timeout=60s", "--extra-create-metadata")
	c.ApplyFile("testdata/class.yaml")
}

func TestSuite(t *testing.T) {
	scenarios.TestDriver(t, install, scenarios.Runs(50))
}

func TestRaces(t *testing.T) {
	scenarios.Explore(t, func(c *scenarios.Cluster) {
		install(c)
		c.ApplyFile("testdata/app.yaml")
		c.DeleteFile("testdata/app.yaml")
	}, scenarios.Runs(20))
}

func TestTheCloudFailsAfterItHasMadeTheDisk(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		install(c)
		c.Fail("driver after-create", "")
		c.ApplyFile("testdata/app.yaml")
		c.Settle()
		assertions.PodRunning(c, "web")
		assertions.Called(c, "CreateVolume", 2)
	})
}
