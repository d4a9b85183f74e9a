package campaign

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/output"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

func TestText(t *testing.T) {
	noisy := leak
	noisy.Message = "a volume leaked\nnamed \x1b[2J"
	report := mustRun(t, Campaign{Seed: 1, Runs: 2, Subject: always(search.Outcome{
		Findings: []trace.Finding{knownBug, noisy, wasteful}, Faults: map[string]int{"crash": 1, "CSI reply lost": 2},
		Trace: trace.Trace{
			{N: 1, Kind: trace.CSIRequest, Verb: "Probe", Setup: true, Served: []trace.Served{{Call: 1}}},
			{N: 2, Kind: trace.CSIRequest, Verb: "CreateVolume"},
			{N: 3, Kind: trace.CSIRequest, Verb: "CreateVolume", Served: []trace.Served{{Call: 3, Failure: &trace.Failure{Code: "Aborted"}}, {Call: 2}}},
			{N: 4, Kind: trace.CSIRequest, Verb: "DeleteVolume", Fault: true, Failure: &trace.Failure{Code: "Unavailable"}},
		},
	})})
	report.Seconds = 0.5
	assert.Equal(t, `FAIL volume-leak: forgot it (2 runs, first in run 1)
  a volume leaked
  named \x1b[2J (shrunk)
  Blame: driver

  1 first
  2 second

  Repeat: again volume-leak

warning hot-loop: retries (blame: attacher; 2 runs, first in run 1)
Known upstream bugs, which do not fail the run: deletes-twice. For details add -v, or in Go read Findings.

Faults fired: CSI reply lost 4, crash 2
CSI calls served:
  CreateVolume  Aborted 2, OK 2

FAIL: 2 runs in 0.5s (4.0/s), 2 states, 1 replayed, 0 diverged, 3 findings
`, text(t, report))
}

func TestLongCountsWrap(t *testing.T) {
	a, b := strings.Repeat("a", 50), strings.Repeat("b", 50)
	assert.Contains(t, text(t, &explore.Report{Faults: map[string]int{a: 1, b: 2, "c": 3}}), "Faults fired: "+a+" 1,\n              "+b+" 2, c 3\n")
}

func TestJSONHasThePromisedKeys(t *testing.T) {
	keys := func(outcome search.Outcome) (top map[string]json.RawMessage) {
		var out bytes.Buffer
		require.NoError(t, mustRun(t, Campaign{Subject: always(outcome), Runs: 2}).WriteJSON(&out))
		require.NoError(t, json.Unmarshal(out.Bytes(), &top))
		return top
	}
	assert.Subset(t, keys(search.Outcome{}), map[string]json.RawMessage{"runs": []byte("2"), "diverged": []byte("0"), "findings": []byte("[]")})
	var findings []map[string]any
	require.NoError(t, json.Unmarshal(keys(search.Outcome{Findings: []trace.Finding{knownBug, leak}})["findings"], &findings))
	assert.Subset(t, findings[0], map[string]any{
		"check": "double-delete", "blame": "provisioner", "known": true, "bug": "deletes-twice", "count": 2.0, "firstRun": 1.0, "file": "",
	})
	assert.Equal(t, false, findings[1]["known"])
}

func TestMergedShardsEqualTheWhole(t *testing.T) {
	campaign := Campaign{Subject: toy{run: dice}, Name: "dice", Seed: 1, Runs: 300}
	whole := mustRun(t, campaign)
	var shards []*explore.Report
	for index := range 3 {
		campaign.Shard = explore.Shard{Index: index, Of: 3}
		shards = append(shards, mustRun(t, campaign))
	}
	merged, err := Merge(shards...)
	require.NoError(t, err)
	assert.Equal(t, whole.Runs, merged.Runs)
	assert.Equal(t, whole.Faults, merged.Faults)
	assert.ElementsMatch(t, whole.Findings, merged.Findings)

	_, err = Merge(shards[0], shards[1], shards[0])
	assert.EqualError(t, err, "shard 0/3 of seed 1 repeats runs of shard 0/3")
	_, err = Merge(whole, shards[1])
	assert.ErrorContains(t, err, "repeats runs")
	_, err = Merge(whole, &explore.Report{Name: "cards"})
	assert.ErrorContains(t, err, "does not belong")
}

func TestOnlyAllShardsCanSayThatAnExpectedFindingNeverCame(t *testing.T) {
	shard := func(index int, findings ...trace.Finding) *explore.Report {
		return mustRun(t, Campaign{Subject: always(search.Outcome{Expected: []string{leak.Check}, Findings: findings}), Runs: 4, Shard: explore.Shard{Index: index, Of: 2}})
	}
	merge := func(reports ...*explore.Report) *explore.Report {
		merged, err := Merge(reports...)
		require.NoError(t, err)
		return merged
	}
	assert.Equal(t, explore.Passed, shard(0).Verdict())
	assert.Equal(t, explore.Passed, merge(shard(0), shard(1, leak)).Verdict())
	assert.Equal(t, explore.Failed, merge(shard(0), shard(1)).Verdict())
	assert.Equal(t, explore.Undecided, merge(shard(0)).Verdict())
	assert.Contains(t, text(t, merge(shard(0))), "shard 1/2 is missing")

	evicted := shard(1, leak)
	evicted.Interrupted = true
	assert.Equal(t, explore.Undecided, merge(shard(0), evicted).Verdict())
}

func TestSavePutsThePageBesideTheScript(t *testing.T) {
	directory := t.TempDir()
	for _, page := range []string{"old", "new"} {
		f := explore.Finding{Check: "leak", Script: []byte("one"), Page: []byte(page)}
		require.NoError(t, Save(&f, directory, output.Guard{}))
		saved, err := os.ReadFile(filepath.Join(directory, "leak.html"))
		require.NoError(t, err)
		assert.Regexp(t, "^"+page+"<!--", string(saved))
	}

	page := filepath.Join(directory, "leak.html")
	require.NoError(t, os.WriteFile(page, []byte("edited"), 0o600))
	again := explore.Finding{Check: "leak", Script: []byte("one"), Page: []byte("newer")}
	require.NoError(t, Save(&again, directory, output.Guard{}))
	assert.Equal(t, "leak-2.txtar", filepath.Base(again.File), "an edited page stays")
	require.NoError(t, Save(&again, directory, output.Guard{Force: true}))
	assert.Equal(t, "leak.txtar", filepath.Base(again.File), "unless it is forced")

	elsewhere := filepath.Join(t.TempDir(), "elsewhere")
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(directory, "link.html")))
	f := explore.Finding{Check: "link", Script: []byte("one"), Page: []byte("page")}
	require.NoError(t, Save(&f, directory, output.Guard{}))
	assert.Equal(t, "link-2.txtar", filepath.Base(f.File))
	assert.NoFileExists(t, elsewhere)
}

func TestSaveStaysInItsDirectoryAndOverwritesNothing(t *testing.T) {
	directory := t.TempDir()
	save := func(check, cause, script string) string {
		f := explore.Finding{Check: check, Cause: cause, Script: []byte(script)}
		require.NoError(t, Save(&f, directory, output.Guard{}))
		require.Equal(t, directory, filepath.Dir(f.File))
		saved, err := os.ReadFile(f.File)
		require.NoError(t, err)
		assert.Equal(t, script, string(saved))
		return filepath.Base(f.File)
	}
	assert.Equal(t, "up-a-b.txtar", save("../../up", `A\b`, "one"))
	assert.Equal(t, "up-a-b-2.txtar", save("up", "a b", "two"))
	assert.Equal(t, "up-a-b.txtar", save("up", "a b", "one"))
	assert.Equal(t, "finding.txtar", save("..", "", "one"))
	assert.Len(t, save("long", strings.Repeat("x", 500), "one"), longestSlug+len(".txtar"))

	elsewhere := filepath.Join(t.TempDir(), "elsewhere")
	require.NoError(t, os.Symlink(elsewhere, filepath.Join(directory, "link.txtar")))
	assert.Equal(t, "link-2.txtar", save("link", "", "one"))
	assert.NoFileExists(t, elsewhere)
}
