package assertions

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDocsListChecksAndKnownBugs(t *testing.T) {
	page, err := os.ReadFile("../docs/checks.md")
	require.NoError(t, err)
	var rows []string
	for _, check := range Checks() {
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
