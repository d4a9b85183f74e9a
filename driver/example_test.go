package driver_test

import (
	"fmt"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
)

// A mock's backend shows what is really there, whatever Kubernetes believes.
func ExampleMock() {
	scenarios.Play(func(c *scenarios.Cluster) {
		backend := c.Mock(driver.MockConfig{Capacity: 10 << 30})
		c.ApplyFile("../scenarios/testdata/claim.yaml")
		c.Settle()
		for _, volume := range backend.Volumes() {
			fmt.Println(volume.ID, volume.Bytes)
		}
	})
	// Output: vol-c3dd49 1073741824
}
