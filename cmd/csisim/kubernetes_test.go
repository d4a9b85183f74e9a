package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKubernetesFlagReachesEachCommand(t *testing.T) {
	_, stdout, _ := csisim("", "run", "multi-attach", "--kubernetes", "1.37")
	assert.Regexp(t, `(?s)kubernetes 1\.37.*Waiting for detach.*PASS`, stdout)

	saved := filepath.Join(t.TempDir(), "session.txtar")
	status, _, stderr := csisim("settle\nsave "+saved+"\n", "play", "--kubernetes", "1.37")
	require.Equal(t, exitPassed, status, stderr)
	text, err := os.ReadFile(saved)
	require.NoError(t, err)
	assert.Contains(t, string(text), "kubernetes 1.37\n")

	status, _, stderr = csisim("", "suite", "--kubernetes", "1.36")
	assert.Equal(t, exitBadInput, status)
	assert.Contains(t, stderr, "there are 1.34, 1.37")
}

func TestKubernetesReleaseStaysWithASavedFailure(t *testing.T) {
	_, stdout, stderr := csisim("", "explore", "detach", "--kubernetes", "1.37", "--runs", "2", "--jobs", "2", "--strict", "--json", "--out", t.TempDir())
	report := decodeReport(t, stdout)
	assert.Contains(t, stdout, "detach --kubernetes 1.37")
	require.NotEmpty(t, report.Findings, stderr)
	_, stdout, _ = csisim("", "run", report.Findings[0].File)
	assert.Contains(t, stdout, "kubernetes 1.37")
}
