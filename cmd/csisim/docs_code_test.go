//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

// The docs quote this file.

func claim(c *scenarios.Cluster) {
	c.ApplyFile("testdata/claim.yaml")
	c.Settle()
	assertions.ClaimBound(c, "default/data")
	c.Delete("pvc/data")
}

func TestDocsCodeRuns(t *testing.T) {
	inFolderWith(t, nil)
	writeFiles(t, map[string]string{"testdata/claim.yaml": checkoutFile(t, "scenarios/testdata/claim.yaml")})
	t.Setenv("CSISIM_RUNS", "2")

	t.Run("explore", func(t *testing.T) {
		scenarios.Explore(t, claim, scenarios.Runs(200))
	})
	t.Run("endpoint", func(t *testing.T) {
		address := startDriver(t, nil).address
		endpoint, err := scenarios.Connect(t.Context(), scenarios.EndpointConfig{Address: address})
		require.NoError(t, err)
		scenarios.Explore(t, claim, endpoint.Option())
		assert.NoError(t, endpoint.Left())
		assert.NoError(t, endpoint.Close())
	})
	t.Run("timeline", func(t *testing.T) {
		file := &strings.Builder{}
		result := scenarios.Play(claim)
		err := trace.Timeline{Title: "a claim", Trace: result.Trace, Findings: result.Findings}.WriteHTML(file)
		require.NoError(t, err)
		assert.Contains(t, file.String(), "a claim")
	})
}
