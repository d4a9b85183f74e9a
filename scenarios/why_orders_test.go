package scenarios_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/scenarios"
)

func TestWhyNamesFrozenWorkers(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		c.FreezeWorkers("provisioner")
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
		assert.Contains(c, c.Why("pvc/data"), "the workers of provisioner have been frozen since")
		c.Crash("provisioner")
		c.Start("provisioner")
		assert.NotContains(c, c.Why("pvc/data"), "frozen")
	})
}
