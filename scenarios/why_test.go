package scenarios_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/scenarios"
)

const neverUnpublishes = `fail kubelet@node-1 NodeUnpublishVolume --code Internal --times 0
apply claim.yaml pod.yaml
wait pod/web --for=condition=Ready
delete pvc/data pod/web
`

func TestAWaitThatTimesOutSaysWhy(t *testing.T) {
	result := play(neverUnpublishes + "wait pvc/data --for=delete --timeout 20s")
	require.Len(t, result.Failures, 1)
	assert.Regexp(t, `(?s)\nwhy:\n  pvc/data is Terminating\n.*pod/web.*NodeUnpublishVolume .* has failed 6 times with Internal`, result.Failures[0])

	result = scenarios.Play(func(c *scenarios.Cluster) {
		c.ApplyFile("testdata/pod.yaml")
		c.Wait(time.Second, func() { assertions.PodRunning(c, "web") })
	})
	require.Len(t, result.Failures, 1)
	assert.Contains(t, result.Failures[0], "why:\n  pod/web is Pending\n  └ it needs pvc/data\n    └ pvc/data does not exist")
}

func TestWhyIsToldInTheStory(t *testing.T) {
	var story strings.Builder
	require.NoError(t, play("apply pod.yaml\nwhy pod web").Trace.WriteStory(&story, false))
	assert.Regexp(t, `why pod/web\n +pod/web is Pending\n +└ it needs pvc/data\n`, story.String())
	assert.ErrorContains(t, play("why pdo/web").BadInput, `unknown kind "pdo" (did you mean "pod"?)`)
}

func TestAStuckFindingSaysWhy(t *testing.T) {
	script, err := scenarios.Parse("testdata/stuck", []byte(`driver --bug unpublish-errors-when-already-gone
apply claim.yaml pod.yaml
wait pod/web --for=condition=Ready
node delete node-1
settle`))
	require.NoError(t, err)
	const chain = `(?s)\nwhy:\n  va/csi-\w+ is Terminating\n.*ControllerUnpublishVolume of volume/\S+ has failed \d+ times`

	result := scenarios.Play(script.Scenario)
	assert.Regexp(t, chain, strings.Join(result.Failures, "\n"))
	for _, finding := range result.Findings {
		assert.NotContains(t, finding.String()+finding.Group(), "why:")
	}

	report, err := campaign.Campaign{Subject: script.Subject(scenarios.NoFaults()), Seed: 1, Runs: 1}.Run(t.Context())
	require.NoError(t, err)
	var text strings.Builder
	for _, finding := range report.Findings {
		text.WriteString(finding.Steps)
	}
	assert.Regexp(t, chain, text.String())
}
