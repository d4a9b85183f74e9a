package faulty_test

import (
	"fmt"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/scenarios"
)

// This driver's clones lose their source in a repeated answer, and one lost reply shows it.
func ExampleNamed() {
	bug, err := faulty.Named("replay-omits-content-source")
	if err != nil {
		panic(err)
	}
	result := scenarios.Play(func(c *scenarios.Cluster) {
		c.Faulty(bug, driver.MockConfig{})
		c.ApplyFile("../../scenarios/testdata/claim.yaml")
		c.Settle()
		c.Fail("provisioner CreateVolume --reply", "DeadlineExceeded")
		c.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: copy}, spec: {storageClassName: standard,
  accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, dataSource: {kind: PersistentVolumeClaim, name: data}}}`)
		c.Settle()
	})
	fmt.Println(result.Findings[0].Check, result.Findings[0].Blame)
	// Output: not-idempotent driver
}
