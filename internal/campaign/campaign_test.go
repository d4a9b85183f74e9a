package campaign

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

func byCheck(t *testing.T, report *explore.Report, check string) explore.Finding {
	t.Helper()
	at := slices.IndexFunc(report.Findings, func(f explore.Finding) bool { return f.Check == check })
	require.GreaterOrEqual(t, at, 0, "no finding of %s", check)
	return report.Findings[at]
}

func TestFindingsAreGroupedShrunkAndSaved(t *testing.T) {
	out := filepath.Join(t.TempDir(), "new", "findings")
	report := mustRun(t, Campaign{Subject: toy{run: dice}, Seed: 1, Runs: 400, Out: out})
	assert.Equal(t, 400, report.Runs)
	assert.Equal(t, map[string]int{"crash": 400}, report.Faults)
	assert.Equal(t, explore.Failed, report.Verdict())
	require.Len(t, report.Findings, 3)
	assert.Equal(t, filepath.Join(out, "double-delete-deletes-twice.txtar"), byCheck(t, report, knownBug.Check).File)

	found := byCheck(t, report, leak.Check)
	assert.Greater(t, found.Count, 1)
	assert.Equal(t, "a volume leaked (shrunk)", found.Message)
	saved, err := os.ReadFile(filepath.Join(out, "volume-leak-forgot-it.txtar"))
	require.NoError(t, err)
	assert.Contains(t, string(saved), "5 5 5")

	upTo := mustRun(t, Campaign{Subject: toy{run: dice}, Seed: 1, Runs: found.FirstRun})
	assert.Equal(t, 1, byCheck(t, upTo, leak.Check).Count)
	assert.Equal(t, saved, byCheck(t, upTo, leak.Check).Script, "it is shrunk from its first run")
}

func TestWhatPassesIsShrunkOnlyToBeSaved(t *testing.T) {
	subject := always(search.Outcome{Findings: []trace.Finding{knownBug, wasteful, leak, leak}, Expected: []string{leak.Check}})
	report := mustRun(t, Campaign{Subject: subject, Runs: 3})
	assert.Equal(t, explore.Passed, report.Verdict())
	strict := mustRun(t, Campaign{Subject: subject, Runs: 3, Strict: true})
	assert.Equal(t, explore.Failed, strict.Verdict())
	require.Len(t, report.Findings, 3)
	for i, finding := range report.Findings {
		assert.Equal(t, 3, finding.Count, "a run counts once")
		assert.Empty(t, finding.Script)
		assert.NotEmpty(t, strict.Findings[i].Script)
		assert.True(t, strict.Findings[i].Fails)
	}
}

func TestShardsPartitionTheRuns(t *testing.T) {
	var whole firstChoices
	mustRun(t, Campaign{Subject: toy{run: whole.run}, Runs: 103})
	var all []int
	for index := range 4 {
		var part firstChoices
		report := mustRun(t, Campaign{Subject: toy{run: part.run}, Runs: 103, Shard: explore.Shard{Index: index, Of: 4}})
		assert.InDelta(t, 25.5, report.Runs, 0.5)
		all = append(all, part.order...)
	}
	assert.ElementsMatch(t, whole.order, all)
}

func TestReplaysCatchASubjectThatVaries(t *testing.T) {
	calls := 0
	varying := toy{run: func(*sim.Choices) search.Outcome {
		calls++
		return search.Outcome{Trace: trace.Trace{{N: 1, Kind: trace.Start}, {N: 2, Kind: trace.Crash, Process: "driver", Detail: fmt.Sprint("call ", calls)}}}
	}}
	report := mustRun(t, Campaign{Subject: varying, Seed: 7, Runs: 100})
	assert.Equal(t, 5, report.Diverged)
	assert.Equal(t, explore.Undecided, report.Verdict())
	assert.Regexp(t, `DIVERGED run 1 of seed 7: step 2, "crash driver", had .*call 1.* but in the replay .*call 2`, text(t, report))

	all := mustRun(t, Campaign{Subject: varying, Runs: 30, ReplayAll: true})
	assert.Equal(t, 30, all.Diverged)
	assert.Len(t, all.Troubles, troublesPerKind)

	steady := mustRun(t, Campaign{Subject: toy{run: dice}, Runs: 30, ReplayAll: true})
	assert.Equal(t, 30, steady.Replays)
	assert.Zero(t, steady.Diverged)

	longer := search.Outcome{Trace: trace.Trace{{N: 1, Kind: trace.Start, Process: "binder"}}}
	assert.Equal(t, `step 1 was past the end but in the replay "start binder"`, difference(search.Outcome{}, longer))
}

func TestAFindingThatDoesNotReplayIsKept(t *testing.T) {
	calls := 0
	report := mustRun(t, Campaign{Runs: 5, Subject: toy{run: func(*sim.Choices) search.Outcome {
		calls++
		if calls == 4 {
			return search.Outcome{Findings: []trace.Finding{leak}}
		}
		return search.Outcome{}
	}}})
	assert.Equal(t, explore.Failed, report.Verdict())
	assert.Equal(t, 1, report.Diverged)
	assert.Contains(t, text(t, report), "No script was saved for run 3 of seed 0: a replay of the run did not show it")
}

func TestAFindingWithoutAScriptIsKept(t *testing.T) {
	subject, out := always(search.Outcome{Findings: []trace.Finding{leak}}), filepath.Join(t.TempDir(), "out")
	subject.reproduce = func(<-chan struct{}) error { return errToy }
	report := mustRun(t, Campaign{Subject: subject, Seed: 9, Runs: 2, Out: out})
	assert.Equal(t, explore.Failed, report.Verdict())
	assert.Contains(t, text(t, report), "run 1 of seed 9: shrinking failed: the toy broke")
	assert.NoDirExists(t, out)

	subject.reproduce = nil
	require.NoError(t, os.WriteFile(out, nil, 0o644))
	report, err := Campaign{Subject: subject, Runs: 2, Out: out}.Run(t.Context())
	require.ErrorContains(t, err, "not a directory")
	assert.Contains(t, text(t, report), "not a directory")
}

func TestOutcomes(t *testing.T) {
	mostly := func(often, seldom search.Outcome) toy {
		return toy{run: func(choices *sim.Choices) search.Outcome {
			if choices.OneIn(5) {
				return seldom
			}
			return often
		}}
	}
	expects, stall := []string{leak.Check}, search.Outcome{Undecided: errors.New("the world stalled\ngoroutine 7")}
	for name, test := range map[string]struct {
		subject toy
		verdict explore.Verdict
		says    string
	}{
		"expected and seen":   {mostly(search.Outcome{Expected: expects}, search.Outcome{Findings: []trace.Finding{leak}}), explore.Passed, "(?m)^expected volume-leak"},
		"expected and unseen": {always(search.Outcome{Expected: expects}), explore.Failed, "expects a finding of volume-leak, and no run had one"},
		"seldom inapplicable": {mostly(search.Outcome{}, search.Outcome{Inapplicable: "no pod"}), explore.Passed, `^Faults(?s:.*) \d+ inapplicable`},
		"mostly inapplicable": {mostly(search.Outcome{Inapplicable: "no pod"}, search.Outcome{}), explore.Passed, "could not follow.*\n  no pod"},
		"never applicable":    {mostly(search.Outcome{Inapplicable: "no pod"}, search.Outcome{Inapplicable: "a"}), explore.Undecided, "50 of 50 runs.*\n  no pod"},
		"stalls":              {mostly(search.Outcome{}, stall), explore.Undecided, `UNDECIDED run \d+ of seed 0: the world stalled\n  goroutine 7`},
		"stalls and fails":    {mostly(search.Outcome{Findings: []trace.Finding{leak}}, stall), explore.Failed, "FAIL: 50 runs"},
	} {
		report := mustRun(t, Campaign{Subject: test.subject, Runs: 50})
		assert.Equal(t, 50, report.Runs, name)
		assert.Equal(t, test.verdict, report.Verdict(), name)
		assert.Regexp(t, test.says, text(t, report), name)
	}
}

func TestBadInputEndsTheCampaign(t *testing.T) {
	_, err := Campaign{Subject: always(search.Outcome{BadInput: errToy})}.Run(t.Context())
	require.EqualError(t, err, errToy.Error())
	for _, c := range []Campaign{{}, {Subject: toy{}, Runs: -1}, {Subject: toy{}, Shard: explore.Shard{Index: 2, Of: 2}}, {Subject: toy{}, Shard: explore.Shard{Index: 1, Of: 0}}} {
		_, err := c.Run(t.Context())
		assert.Error(t, err, "%+v", c)
	}
}

func TestTimeEndsTheSearchButNotTheShrinking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last Progress
		subject := toy{
			run: func(*sim.Choices) search.Outcome {
				time.Sleep(time.Second)
				return search.Outcome{Findings: []trace.Finding{leak}}
			},
			reproduce: func(<-chan struct{}) error { time.Sleep(time.Minute); return nil },
		}
		report := mustRun(t, Campaign{Subject: subject, Time: 10 * time.Second, Progress: func(p Progress) { last = p }})
		assert.Equal(t, 1, report.Runs)
		assert.NotEmpty(t, byCheck(t, report, leak.Check).Script)
		assert.False(t, report.Interrupted)
		assert.Equal(t, Progress{Runs: 1, Findings: 1, Shrinking: 1, Elapsed: last.Elapsed}, last)
	})
}

func TestAnInterruptionKeepsWhatWasFound(t *testing.T) {
	for _, jobs := range []int{1, 3} {
		ctx, interrupt := context.WithCancel(t.Context())
		subject := always(search.Outcome{Findings: []trace.Finding{leak, knownBug}})
		subject.reproduce = func(stop <-chan struct{}) error { interrupt(); <-stop; return nil }
		campaign := Campaign{Subject: subject, Jobs: jobs, Out: t.TempDir()}
		if jobs > 1 {
			campaign.Spawn = serving(subject)
		}
		report, err := campaign.Run(ctx)
		require.NoError(t, err)
		assert.True(t, report.Interrupted)
		assert.FileExists(t, byCheck(t, report, leak.Check).File)
		assert.FileExists(t, byCheck(t, report, knownBug.Check).File)
	}
}
