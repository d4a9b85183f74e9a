package scenarios_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/scenarios"
)

// Each script expects what 1.37 does.
func TestReleasesDiffer(t *testing.T) {
	files, err := filepath.Glob("testdata/releases/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			loaded, err := script.Load(file)
			require.NoError(t, err)
			newer := cluster.Play(cluster.Config{Release: release.V137}, loaded.Scenario)
			assert.True(t, newer.Passed(), "%v %v %v", newer.Failures, newer.BadInput, newer.Undecided)
			older := cluster.Play(cluster.Config{}, loaded.Scenario)
			require.NoError(t, older.BadInput)
			assert.NotEmpty(t, older.Failures)
		})
	}
}

func TestReleaseIsReportedByTheServer(t *testing.T) {
	for name, want := range map[string]string{"1.34": "v1.34.3+csisim", "v1.37": "v1.37.3+csisim"} {
		result := scenarios.Play(func(c *scenarios.Cluster) {
			version, err := c.Client().Discovery().ServerVersion()
			require.NoError(c, err)
			assert.Equal(c, want, version.GitVersion)
		}, scenarios.Kubernetes(name))
		assert.NoError(t, result.BadInput)
		assert.Empty(t, result.Failures)
	}
}

func TestReleaseThatCannotBeChosenIsBadInput(t *testing.T) {
	choose := func(c *scenarios.Cluster) { c.Kubernetes("1.37") }
	late := func(c *scenarios.Cluster) {
		c.Settle()
		choose(c)
	}
	assert.ErrorContains(t, scenarios.Play(choose, scenarios.Kubernetes("1.35")).BadInput, `no Kubernetes release "1.35"; there are 1.34, 1.37`)
	assert.ErrorContains(t, scenarios.Play(choose, scenarios.Kubernetes("1.34")).BadInput, "1.34 has been chosen already")
	assert.ErrorContains(t, scenarios.Play(late).BadInput, "before the cluster starts")
}
