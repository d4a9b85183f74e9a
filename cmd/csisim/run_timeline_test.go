package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunDraws(t *testing.T) {
	t.Chdir(t.TempDir())
	const script = "expect exists pvc/data\n"
	require.NoError(t, os.WriteFile("mine.txtar", []byte(script), 0o644))
	for _, test := range []struct {
		line   string
		status int
		says   string
	}{
		{"leak --mermaid", exitPassed, "(?s)^```mermaid\nsequenceDiagram\n.*CreateVolume.*Finding volume-leak.*```\n$"},
		{"mine.txtar --mermaid", exitFailed, "Note over .*FAIL: mine.txtar"},
		{"mine.txtar --html failed.html", exitFailed, "FAIL: mine.txtar:1"},
		{"mine.txtar --html ./mine.txtar", exitBadInput, "--html: ./mine.txtar is an input of this command"},
		{"leak --html out --trace ./out", exitBadInput, "--html and --trace both name out"},
		{"leak --html absent/leak.html", exitBadInput, "cannot write absent/leak.html"},
		{"leak --mermaid --logs attacher", exitBadInput, "cannot be combined with --logs or --verbose"},
	} {
		status, stdout, stderr := csisim("", strings.Fields("run "+test.line)...)
		assert.Equal(t, test.status, status, "%s: %s", test.line, stderr)
		assert.Regexp(t, test.says, stdout+stderr, test.line)
	}
	for file, start := range map[string]string{"mine.txtar": script, "failed.html": "<!doctype html>"} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.True(t, strings.HasPrefix(string(text), start), file)
	}
}
