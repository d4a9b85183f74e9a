package apicompat

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/sim/trace"
)

// The files below stand for those that users have stored. They are never written again.

func TestASavedFailureStillFails(t *testing.T) {
	loaded, err := script.Load("testdata/format-1/failure.txtar")
	require.NoError(t, err)
	result := cluster.Play(cluster.Config{Strict: true}, loaded.Scenario)
	require.NoError(t, result.BadInput)
	require.NoError(t, result.Undecided)
	require.Len(t, result.Failures, 1)
	assert.Contains(t, result.Failures[0], "volume-leak (known bug leak-timeout-restart")
}

func TestASavedTraceOpensWhole(t *testing.T) {
	saved, err := os.ReadFile("testdata/format-1/trace.jsonl")
	require.NoError(t, err)
	steps, err := trace.ReadJSON(bytes.NewReader(saved))
	require.NoError(t, err)

	var again bytes.Buffer
	require.NoError(t, steps.WriteJSON(&again))
	was, is := bytes.Split(saved, []byte("\n")), bytes.Split(again.Bytes(), []byte("\n"))
	require.Len(t, is, len(was))
	for i := range was[:len(was)-1] {
		require.JSONEq(t, string(was[i]), string(is[i]), "line %d", i+1)
	}

	var known []string
	for _, finding := range assertions.Audit(steps, true) {
		known = append(known, finding.Bug)
	}
	assert.Contains(t, known, "leak-timeout-restart")
}
