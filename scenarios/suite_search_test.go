package scenarios_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/scenarios"
)

func TestAFailureThatNeedsNoHelpIsSavedAndNamed(t *testing.T) {
	manifests := testdata(t, "claim.yaml")
	t.Chdir(t.TempDir())
	scenario := func(c *scenarios.Cluster) {
		c.Apply(manifests)
		c.Settle()
		assertions.Gone(c, "pv")
	}
	first := &spy{TB: t}
	scenarios.Explore(first, scenario, scenarios.Runs(1))
	files, err := filepath.Glob("testdata/csisim/" + t.Name() + "/*.txtar")
	require.NoError(t, err)
	require.Len(t, files, 1, "%s", &first.said)
	assert.Contains(t, first.said.String(), "$'  # replays "+files[0]+"\n")

	second := &spy{TB: t}
	scenarios.Explore(second, scenario, scenarios.Runs(1))
	assert.Contains(t, second.said.String(), "still fails")
}

func TestASearchOfManifestsLetsTheirPodRun(t *testing.T) {
	report := searchScript(t, testdata(t, "claim.yaml")+"---\n"+testdata(t, "pod.yaml"), 12)
	assert.GreaterOrEqual(t, report.Calls["NodePublishVolume"]["OK"], 5)
}
