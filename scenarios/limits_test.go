package scenarios_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/scenarios"
)

func TestWhatIsOverALimitIsBadInput(t *testing.T) {
	var nodes strings.Builder
	for i := range 2001 {
		fmt.Fprint(&nodes, " n", i)
	}
	for text, want := range map[string]string{
		"settle\nadvance 87600h":                                   "s:2: advancing for 87600h0m0s takes the run past its limit of 30 days",
		"advance 2h\nadvance 720h":                                 "s:2: advancing for 720h0m0s takes the run past",
		"advance 2562047h47m16s":                                   "s:1: advancing for",
		"wait pvc/none --for=create --timeout=87600h":              "s:1: waiting for 87600h0m0s takes the run past",
		"nodes" + nodes.String():                                   "s:1: node n2000 is over the limit of 2000 nodes",
		"sidecar provisioner --worker-threads=1000000000":          "s:1: csi-provisioner: --worker-threads is over the limit of 10000",
		"sidecar resizer --workers=10001":                          "s:1: csi-resizer: --workers is over the limit",
		"sidecar provisioner --snapshot-orphan-sweep-interval=1ns": "must be 0 or at least 1s",
	} {
		assert.ErrorContains(t, play(text).BadInput, want)
	}
}

func TestALongTimeoutCostsOnlyTheTimeThatIsWaited(t *testing.T) {
	result := play("apply claim.yaml\nwait pvc/data --for=jsonpath={.status.phase}=Bound --timeout=2562047h47m16s")
	assert.True(t, result.Passed(), "%v %v", result.Failures, result.BadInput)
}

func TestARunWithinASynctestBubbleIsBadInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result := scenarios.Play(func(c *scenarios.Cluster) { c.Settle() })
		assert.ErrorContains(t, result.BadInput, "cannot begin within synctest.Test")
	})
}
