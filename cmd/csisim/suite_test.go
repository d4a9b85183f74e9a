package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSuiteBlamesAFaultyDriver(t *testing.T) {
	out := t.TempDir()
	junit := filepath.Join(out, "junit.xml")
	status, stdout, stderr := csisim("driver --bug restore-is-empty", "suite", "-", "--runs", "30", "--out", out, "--junit", junit)
	require.Equal(t, exitFailed, status, stdout+stderr)
	assert.Regexp(t, `(?m)^volume-loss +pass`, stdout)
	assert.Regexp(t, `(?m)^wrong-content +FAIL .*blame: driver`, stdout)
	assert.FileExists(t, junit)

	saved, err := filepath.Glob(filepath.Join(out, "wrong-content-*.txtar"))
	require.NoError(t, err)
	require.NotEmpty(t, saved)
	status, _, stderr = csisim("", "run", saved[0])
	text, _ := os.ReadFile(saved[0])
	assert.Equal(t, exitFailed, status, "%s", text)
	assert.Contains(t, stderr, "wrong-content (blame: driver)")
}

func TestSuitePassesTheMock(t *testing.T) {
	status, stdout, stderr := csisim("", "suite", "--runs", "5", "--out", "")
	assert.Equal(t, exitPassed, status, stdout+stderr)
	assert.Regexp(t, `(?m)^mount-leak +pass`, stdout)
}
