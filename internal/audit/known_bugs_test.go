package audit

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/version"
)

func TestDocsListChecksAndKnownBugs(t *testing.T) {
	page, err := os.ReadFile("../../docs/checks.md")
	require.NoError(t, err)
	var rows []string
	for _, check := range TraceChecks() {
		rows = append(rows, "| `"+check.Name+"` | "+check.Summary+" | "+check.Rule+" |")
		for _, id := range regexp.MustCompile(`[A-Z]\d+`).FindAllString(check.Rule, -1) {
			assert.Contains(t, string(page), "\n| "+id+" | ")
		}
	}
	for _, bug := range knownBugs {
		rows = append(rows, "| `"+bug.name+"` | `"+bug.check+"` |")
	}
	for _, row := range rows {
		assert.Contains(t, string(page), "\n"+strings.ReplaceAll(row, "|  |", "| |"))
	}
	var listed []string
	for _, section := range strings.Split(string(page), "\n## ") {
		if strings.HasPrefix(section, "# Checks") || strings.HasPrefix(section, "Known findings") {
			listed = append(listed, regexp.MustCompile("(?m)^\\| `[a-z-]+` \\|").FindAllString(section, -1)...)
		}
	}
	assert.Len(t, listed, len(rows), "a row names nothing that exists")
}

func TestAKnownBugExcusesOnlyTheVersionsThatHaveIt(t *testing.T) {
	fixed := knownBug{name: "attacher-stale-finalizer-patch", blame: blameAttacher}
	open := knownBug{name: "double-publish", blame: blameAttacher}
	attacher := func(release string) []version.Part {
		return []version.Part{{Name: "external-attacher", Version: release}}
	}
	assert.Empty(t, fixed.whyNotIn(attacher("v4.11.0")))
	assert.Equal(t, "external-attacher fixed that in v4.12.0, and this build has v4.12.0", fixed.whyNotIn(attacher("v4.12.0")))
	assert.NotEmpty(t, fixed.whyNotIn(attacher("v4.13.1")))
	assert.Empty(t, open.whyNotIn(attacher("v4.13.1")))
	assert.Empty(t, open.whyNotIn(attacher("v4.13.2-0.20260801000000-0123456789ab")))
	assert.Equal(t, "this build replaces external-attacher with other code", open.whyNotIn(attacher("(devel)")))
	assert.Empty(t, knownBug{blame: blameProvisioner}.whyNotIn(attacher("(devel)")))

	var built []string
	for _, part := range version.All() {
		built = append(built, part.Name)
	}
	for _, modules := range modulesOf {
		assert.Subset(t, built, modules)
	}
}
