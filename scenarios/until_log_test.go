package scenarios_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/scenarios"
)

func TestUntilLogFailsATestWhileTheLineComes(t *testing.T) {
	manifests := testdata(t, "claim.yaml")
	t.Chdir(t.TempDir())
	deletes := true
	scenario := func(c *scenarios.Cluster) {
		c.Apply(manifests)
		c.Settle()
		if deletes {
			c.Delete("pvc/data")
		}
	}
	options := []scenarios.Option{scenarios.UntilLog("Controller/DeleteVolume"), scenarios.Runs(3), scenarios.NoFaults()}

	first := &spy{TB: t}
	report := scenarios.Explore(first, scenario, options...)
	assert.True(t, first.failed)
	require.Len(t, report.Findings, 1)
	assert.Contains(t, string(report.Findings[0].Script), "\nexpect log provisioner Controller/DeleteVolume\n", first.said.String())

	again := &spy{TB: t}
	scenarios.Explore(again, scenario, options...)
	assert.Contains(t, again.said.String(), "still fails")

	deletes = false
	fixed := &spy{TB: t}
	scenarios.Explore(fixed, scenario, options...)
	assert.False(t, fixed.failed, fixed.said.String())
	assert.Contains(t, fixed.said.String(), "In 3 runs, no process logged")
}
