package scenarios_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

func TestAnUnshrunkScriptRepeatsItsFinding(t *testing.T) {
	subject, repeated := generated(t), 0
	for seed := range uint64(12) {
		outcome := subject.Run(sim.Seeded(seed))
		if len(outcome.Findings) == 0 || outcome.Inapplicable != "" {
			continue
		}
		finding := outcome.Findings[0]
		whole, err := outcome.Unshrunk(finding)
		require.NoError(t, err)
		assert.NotEmpty(t, whole.Page)
		result := play(string(whole.Script))
		require.NoError(t, errors.Join(result.BadInput, result.Undecided), "seed %d", seed)
		assert.True(t, slices.ContainsFunc(result.Findings, func(f trace.Finding) bool { return f.Group() == finding.Group() }), "seed %d", seed)
		repeated++
	}
	assert.Greater(t, repeated, 3)
}

const widgetDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func TestAScriptCanNameAKindThatItDefinesLater(t *testing.T) {
	// The controller lists widgets every half minute, and its bug is to remember a failed list.
	scenario := func(c *scenarios.Cluster) {
		var failure error
		c.AtRest("no-failure", func() error { return failure })
		c.Apply(widgetDefinition)
		c.Controller("lister", func(ctx context.Context, config *rest.Config) error {
			client := kubernetes.NewForConfigOrDie(config).RESTClient()
			for {
				err := client.Get().AbsPath("/apis/example.com/v1/widgets").Do(ctx).Error()
				if err != nil && ctx.Err() == nil {
					failure = err
				}
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(30 * time.Second):
				}
			}
		})
		c.Settle()
		c.Apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}")
		c.Delete("widget/one")
	}
	t.Chdir(t.TempDir())
	report := scenarios.Explore(&spy{TB: t}, scenario, scenarios.Runs(20))
	require.Equal(t, explore.Failed, report.Verdict())
	found := failing(report)[0]
	require.Empty(t, found.Problem)
	saved, err := os.ReadFile(found.File)
	require.NoError(t, err)
	assert.Contains(t, string(saved), "fail lister list widget")

	again := &spy{TB: t}
	scenarios.Explore(again, scenario)
	assert.Contains(t, again.said.String(), "still fails")
}
