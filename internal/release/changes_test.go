package release

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDocsHaveEachRowWithItsEvidence(t *testing.T) {
	page, err := os.ReadFile("../../docs/kubernetes-versions.md")
	require.NoError(t, err)
	var rows []string
	for _, match := range regexp.MustCompile(`(?m)^(\|.*\|) (?:Read|Compared)[^|]* \|$`).FindAllSubmatch(page, -1) {
		rows = append(rows, string(match[1]))
	}
	var want []string
	for _, row := range table {
		want = append(want, fmt.Sprintf("| %s | %s | %s |", row.Component, row.Before, row.After))
	}
	assert.Equal(t, want, rows)
}

func TestOnlyTheNewerReleaseHasTheChanges(t *testing.T) {
	for change := range Change(len(table)) {
		assert.False(t, Release("").Has(change), table[change].After)
		assert.True(t, V137.Has(change), table[change].After)
	}
}
