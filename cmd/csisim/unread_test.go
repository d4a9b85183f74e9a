package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests are about work that is left out when nothing shows its result.

func TestAStoryIsTheSameWhetherOrNotTheLogsAreKept(t *testing.T) {
	// The sidecars resync within the hour, and do nothing but log.
	const idle = "apply claim.yaml\nadvance 1h\ndelete pvc/data\nexpect bound pvc/data\n-- claim.yaml --\n" +
		"apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\nspec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n"
	for _, name := range []string{"lifecycle", "statefulset", "-"} {
		status, story, verdict := csisim(idle, "run", name, "-v")
		require.NotEqual(t, 2, status, verdict)
		_, logged, loggedVerdict := csisim(idle, "run", name, "-v", "--trace", filepath.Join(t.TempDir(), "trace.jsonl"))
		assert.Equal(t, logged, story, name)
		assert.Equal(t, loggedVerdict, verdict, name)
	}
}

func TestAKnownBugIsAlwaysSavedAndIsShrunkWhenItIsShown(t *testing.T) {
	commands := func(flags ...string) (total int) {
		status, text, problem := csisim("", append([]string{"explore", "lifecycle", "--runs", "1", "--jobs", "1", "--json", "--out", t.TempDir()}, flags...)...)
		require.Zero(t, status, problem)
		findings := decodeReport(t, text).Findings
		require.NotEmpty(t, findings)
		for _, finding := range findings {
			_, story, _ := csisim("", "run", finding.File)
			assert.Contains(t, story, finding.Bug)
			total += finding.Commands
		}
		return total
	}
	assert.Less(t, 2*commands("-v"), commands())
}
