package audit_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

func judge(t *testing.T, steps trace.Trace, atRest bool) audit.Judgement {
	t.Helper()
	judgement := audit.Judge(steps, atRest)
	for _, check := range audit.TraceChecks() {
		assert.NotEqual(t, judgement.Judged[check.Name] > 0, judgement.NotChecked[check.Name] != "", check.Name)
	}
	assert.Len(t, audit.TraceChecks(), len(judgement.Judged)+len(judgement.NotChecked))
	return judgement
}

func TestAnIdleClusterJudgesNothingOfStorage(t *testing.T) {
	assert.Empty(t, judge(t, nil, true).Judged)
	idle := scenarios.Play(func(c *scenarios.Cluster) { c.Settle() })
	judged := judge(t, idle.Trace, true).Judged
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
	b := newBuilder()
	b.attached()
	assert.Equal(t, 2, judge(t, b.steps, true).Judged["early-success"])
	assert.Equal(t, "the run did not come to rest", judge(t, b.steps, false).NotChecked["volume-leak"])
	b.send("NodeStageVolume")
	assert.Equal(t, "NodeStageVolume was still running when the run ended", judge(t, b.steps, true).NotChecked["no-answer"])
	b.withoutEffects()
	assert.Contains(t, judge(t, b.steps, true).NotChecked["early-success"], "does not report")
	assert.Contains(t, judge(t, b.steps, true).Undecidable, "early-success")
}

func TestTheFakeNodePluginsAnswersAreNotCounted(t *testing.T) {
	steps := scenarios.Run(t, func(c *scenarios.Cluster) {
		controllerOnly := faulty.Bug{}.Driver(driver.MockConfig{NoTopology: true, NoAttach: true})
		controllerOnly.Node = nil
		c.Install(controllerOnly)
		c.Apply(podWithClaim)
		c.Settle()
	}).Trace
	calls := map[string]int{}
	for _, step := range steps {
		if step.Kind == trace.CSIRequest {
			calls[step.Verb]++
		}
	}
	require.Equal(t, 1, calls["NodePublishVolume"])
	judgement := judge(t, steps, true)
	assert.Equal(t, calls["CreateVolume"], judgement.Judged["spec-violation"])
	assert.Contains(t, judgement.NotChecked["mount-leak"], "has no node plugin")
}

func TestJudgeEndCountsOnlyRunsThatItCompared(t *testing.T) {
	reference := play(t, running)
	assert.Equal(t, map[string]int{"end-state": 1}, audit.JudgeEnd(reference, reference).Judged)
	other := audit.JudgeEnd(play(t, running+"delete pod/web"), reference)
	assert.Empty(t, other.Judged)
	assert.Contains(t, other.NotChecked, "end-state")
}

const podWithClaim = `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: mock.csi.io}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web},
 spec: {containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}],
 volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
`
