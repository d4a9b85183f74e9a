package main

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/version"
)

var update = flag.Bool("update", false, "rewrite the README's output and pictures")

func TestReadmeShowsRealOutput(t *testing.T) {
	const path, begin, end = "../../README.md", "<!-- make readme: begin -->\n", "<!-- make readme: end -->\n"
	status, stdout, stderr := csisim("", "run", "leak")
	require.Equal(t, exitPassed, status, stderr)
	want := "```\n$ bin/csisim run leak\n" + stdout + "```\n"

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	before, rest, _ := strings.Cut(string(text), begin)
	got, after, found := strings.Cut(rest, end)
	require.True(t, found, "the README has lost its markers")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(before+begin+want+end+after), 0o644))
		return
	}
	if !slices.Contains(version.All(), version.Part{Name: "external-attacher", Version: "v4.11.0"}) {
		// Other sidecars than go.mod's may take more steps to tell the same story.
		counts := regexp.MustCompile(`\d+\.\d{3}s|\d+ steps`)
		want, got = counts.ReplaceAllString(want, ""), counts.ReplaceAllString(got, "")
	}
	assert.Equal(t, want, got, "run make readme")
}
