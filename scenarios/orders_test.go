package scenarios_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/scenarios"
)

const lostCreate = "hold provisioner create pv --times 1\napply claim.yaml\nsettle\ncrash provisioner\n"

func TestTheStoryTellsOfEachOrder(t *testing.T) {
	for text, want := range map[string]string{
		lostCreate + "step provisioner create pv\nexpect count pv 1":                                   "lands late, after its sender died or gave up, Pending",
		lostCreate + "start provisioner\nadvance 5s\nstep provisioner create pv --late":                "died or gave up, AlreadyExists",
		"apply claim.yaml\nsettle\ncrash binder\nstart binder --stale-by 3":                            "binder starts its first lists will be stale",
		"freeze kubelet@node-1 --workers\nadvance 2m\nexpect never node-controller update-status node": "kubelet@node-1 thaws its workers",
		"freeze binder --handlers\napply claim.yaml\nsettle\nexpect never binder update":               "binder thaws its handlers",
	} {
		result := play(text)
		require.True(t, result.Passed(), "%s: %v %v", text, result.BadInput, result.Failures)
		var story strings.Builder
		require.NoError(t, result.Trace.WriteStory(&story, false))
		assert.Contains(t, strings.Join(strings.Fields(story.String()), " "), want)
	}
}

func TestOrdersThatCannotBe(t *testing.T) {
	for text, want := range map[string]string{
		"freeze driver --workers":                             "s:1: driver has no workers to freeze",
		"freeze binder --workers --handlers":                  "s:1: freeze takes --workers or --handlers, not both",
		"freeze binder --workers\nfreeze binder":              "s:2: binder is down or already frozen",
		"freeze binder --handlers\ncrash binder\nthaw binder": "s:3: binder is not frozen",
		"start binder --stale-by -1":                          "s:1: start: --stale-by takes a number of writes, not -1",
		"start binder --stale-by 1":                           "s:1: binder is already running",
		"crash driver\nstart driver --stale-by 1":             "s:2: driver lists nothing",
		"apply claim.yaml\nstep binder watch pvc --skip 1":    `fewer than 2 steps "binder watch pvc" are waiting`,
		"step --late": "s:1: step --late takes a write",
		lostCreate + "step binder create pv --late":               "these can:\n  provisioner create pv/pvc-",
		lostCreate + "settle\nstep provisioner create pv --late":  "can land late",
		lostCreate + "release\nstep provisioner create pv --late": "can land late",
	} {
		result := play(text)
		got := strings.Join(result.Failures, "\n")
		if result.BadInput != nil {
			got = result.BadInput.Error()
		}
		assert.Contains(t, got, want, text)
	}
	result := scenarios.Play(func(c *scenarios.Cluster) {
		c.Controller("backup", onClaims(backUp))
		c.FreezeHandlers("backup")
	})
	assert.ErrorContains(t, result.BadInput, "no informer with sim.NewInformer")
}

func TestOutagesCoverTheFlagsOfFreezeAndStart(t *testing.T) {
	outages := script.Outages{}
	for _, line := range []string{"freeze binder --workers", "freeze attacher --handlers", "crash attacher", "start attacher --stale-by 2"} {
		outages.Note(strings.Fields(line))
	}
	assert.Equal(t, script.Outages{"thaw binder": true}, outages)
}
