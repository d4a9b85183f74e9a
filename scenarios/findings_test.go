package scenarios_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/scenarios"
)

// Each script is named after the known finding that it shows.
func TestUpstreamFindings(t *testing.T) {
	files, err := filepath.Glob("testdata/findings/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	page, err := os.ReadFile("../docs/upstream-findings.md")
	require.NoError(t, err)
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".txtar")
		t.Run(name, func(t *testing.T) {
			assert.True(t, strings.Contains(string(page), "(../scenarios/"+filepath.ToSlash(file)+")"), "docs/upstream-findings.md has no link to the script")
			script, err := scenarios.Load(file)
			require.NoError(t, err)
			// The scripts expect no finding themselves, so one that is not known fails the run.
			var known []string
			for _, finding := range scenarios.Run(t, script.Scenario).Findings {
				known = append(known, finding.Bug)
			}
			if name == "attacher-stale-finalizer-patch" && attacherVersion(t) != "v4.11.0" {
				assert.NotContains(t, known, name)
			} else {
				assert.Contains(t, known, name)
			}
		})
	}
}
