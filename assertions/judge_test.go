package assertions_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/sim/trace"
)

func judge(t *testing.T, steps trace.Trace, atRest bool) assertions.Judgement {
	t.Helper()
	judgement := assertions.Judge(steps, atRest)
	for _, check := range assertions.Checks() {
		assert.NotEqual(t, judgement.Judged[check.Name] > 0, judgement.NotChecked[check.Name] != "", check.Name)
	}
	assert.Len(t, assertions.Checks(), len(judgement.Judged)+len(judgement.NotChecked))
	return judgement
}

func TestAnIdleClusterJudgesNothingOfStorage(t *testing.T) {
	assert.Empty(t, judge(t, nil, true).Judged)
	judged := judge(t, play(t, "apply class.yaml; settle"), true).Judged
	assert.Equal(t, []string{"cache-mutated", "panic"}, slices.Sorted(maps.Keys(judged)))
}

func TestACheckIsJudgedOnceItHasACase(t *testing.T) {
	const (
		claimed   = "apply class.yaml data.yaml; settle; "
		lostReply = "fail provisioner CreateVolume --reply; " + claimed
	)
	without := judge(t, play(t, claimed), true)
	assert.Equal(t, 1, without.Judged["volume-leak"])
	assert.Equal(t, "no volume was expanded", without.NotChecked["wrong-size"])
	for check, commands := range map[string]string{
		"duplicate-volume":    lostReply,
		"not-idempotent":      lostReply,
		"false-final-error":   "driver --capacity 1Mi; " + claimed,
		"wrong-size":          "driver --no-expand; " + claimed,
		"volume-loss":         claimed + "delete pvc/data",
		"attachment-mismatch": running,
		"mount-leak":          running,
		"call-order":          running,
		"attach-limit":        "driver --attach-limit 1; " + running,
		"multi-attach":        running + "apply rival.yaml; settle; delete pod/web",
	} {
		assert.Contains(t, without.NotChecked, check)
		assert.Contains(t, judge(t, play(t, commands), true).Judged, check)
	}
}

func TestWhyACheckWasNotJudged(t *testing.T) {
	b := newTape()
	b.attached()
	assert.Equal(t, 2, judge(t, b.steps, true).Judged["early-success"])
	assert.Equal(t, "the run did not come to rest", judge(t, b.steps, false).NotChecked["volume-leak"])
	b.withoutEffects()
	assert.Contains(t, judge(t, b.steps, true).NotChecked["early-success"], "does not report")
}

func TestJudgeEndCountsOnlyRunsThatItCompared(t *testing.T) {
	reference := play(t, running)
	assert.Equal(t, map[string]int{"end-state": 1}, assertions.JudgeEnd(reference, reference).Judged)
	other := assertions.JudgeEnd(play(t, running+"delete pod/web"), reference)
	assert.Empty(t, other.Judged)
	assert.Contains(t, other.NotChecked, "end-state")
}
