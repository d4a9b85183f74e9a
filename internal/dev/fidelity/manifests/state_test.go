package manifests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

const application = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: example/app, volumeMounts: [{name: d, mountPath: /d}]}]
      volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]
`

func simulateText(t *testing.T, text string) *simulatedRun {
	file := filepath.Join(t.TempDir(), "input.yaml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	run, err := simulate(file)
	require.NoError(t, err)
	return run
}

func TestAChangedOutcomeIsADifference(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*state)
		path   string
	}{
		"a generated name": {func(s *state) { s.pods[0].Name += "x" }, ""},
		"another node":     {func(s *state) { s.pods[0].Spec.NodeName = "other" }, "nodes of default/web"},
		"a pending pod":    {func(s *state) { s.pods[0].Status.Phase = corev1.PodPending }, "pod/web-*"},
		"a pending claim":  {func(s *state) { s.claims[0].Status.Phase = corev1.ClaimPending }, "pvc/data"},
		"another class":    {func(s *state) { s.volumes[0].Spec.StorageClassName = "other" }, "pvc/data"},
		"a static volume":  {func(s *state) { s.volumes[0].Name, s.claims[0].Spec.VolumeName = "old", "old" }, "pvc/data"},
	} {
		t.Run(name, func(t *testing.T) {
			run := simulateText(t, application)
			require.Equal(t, "1 × pod Running; 1 × pvc Bound", sumUp(run.facts))
			test.change(&run.state)
			tally := compare.Tally{Known: known}
			report := tally.Count("input", compare.Differences(run.state.facts(), run.facts))
			assert.Equal(t, test.path == "", tally.Passed(), report)
			assert.Contains(t, report, test.path)
		})
	}
}

func TestARefusedObjectIsTheOnlyFact(t *testing.T) {
	run := simulateText(t, application+"---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: empty}}")
	assert.Equal(t, compare.Facts{"refused pvc/empty": "Invalid"}, run.facts)
}

func TestOnlyTheSchedulersReasonsAreCompared(t *testing.T) {
	describe := func(message string) string {
		return state{}.describePod(&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: message},
		}}})
	}
	assert.Equal(t, "unschedulable: Insufficient cpu, Too many pods",
		describe("0/3 nodes are available: 1 Too many pods, 2 Insufficient cpu. preemption: 0/3 nodes are available: 3 No victims."))
	assert.Equal(t, "unschedulable: persistentvolumeclaim not found", describe(`0/2 nodes are available: persistentvolumeclaim "a" not found.`))
}
