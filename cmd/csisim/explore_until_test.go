package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUntilLogSavesAScriptThatProvesTheLine(t *testing.T) {
	t.Chdir(t.TempDir())
	const pattern = `no new finalizers|it's "#$HOME"` + "\n-- x --"
	status, stdout, stderr := csisim("", "explore", "lifecycle", "--until-log", pattern, "--json", "--jobs=2")
	require.Equal(t, exitFailed, status, stderr)
	report := decodeReport(t, stdout)
	require.Len(t, report.Findings, 1)
	found := report.Findings[0]
	assert.Equal(t, pattern, report.UntilLog)
	assert.Equal(t, report.Runs, found.FirstRun)
	assert.Equal(t, "attacher", found.Process)
	assert.Contains(t, found.Line, "no new finalizers can be added")

	script, err := os.ReadFile(found.File)
	require.NoError(t, err, found.Problem)
	assert.Regexp(t, `\nexpect log attacher .no new finalizers`, string(script))
	status, stdout, stderr = csisim("", "run", found.File)
	assert.Equal(t, exitPassed, status, stderr)
	assert.Contains(t, stdout, "attacher logged: E")
}

func TestUntilLogWithoutAFind(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, test := range []struct {
		pattern string
		status  int
		says    string
	}{
		{"out of cheese", exitUndecided, "In 4 runs, no process logged a line that matches: out of cheese\n"},
		{`E0922 01:35:43.737233       1 a.go:7] "Out of cheese" node="ip-1"`, exitUndecided, "the search is for: Out of cheese\n"},
		{"a(", exitBadInput, "--until-log: error parsing regexp"},
		{"", exitBadInput, "--until-log: the log line to look for is empty"},
	} {
		status, stdout, stderr := csisim("", "explore", "lifecycle", "--runs=4", "--until-log", test.pattern)
		assert.Equal(t, test.status, status, test.pattern)
		assert.Contains(t, stdout+stderr, test.says)
		assert.NoDirExists(t, "csisim-findings", "the findings on the way are not saved")
	}
}
