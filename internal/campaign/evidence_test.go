package campaign

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

func leaking(*sim.Choices) search.Outcome {
	return search.Outcome{Findings: []trace.Finding{leak}, Unshrunk: func(finding trace.Finding) (search.Reproduction, error) {
		return search.Reproduction{Finding: finding, Script: []byte("whole run\n"), Page: []byte("whole page")}, nil
	}}
}

func TestAFailureAlwaysLeavesItsEvidence(t *testing.T) {
	for reason, campaignFor := range map[string]func(interrupt func()) Campaign{
		"shrinking failed: the toy broke": func(func()) Campaign {
			return Campaign{Subject: toy{run: leaking, reproduce: func(<-chan struct{}) error { return errToy }}}
		},
		"shrinking failed: context canceled": func(interrupt func()) Campaign {
			return Campaign{Subject: toy{run: leaking, reproduce: func(stop <-chan struct{}) error {
				interrupt()
				<-stop
				return context.Canceled
			}}}
		},
		"shrinking failed: it killed 2 workers": func(func()) Campaign {
			return Campaign{Subject: toy{}, Spawn: spawner(func(die func()) search.Subject {
				return toy{run: leaking, reproduce: func(<-chan struct{}) error { die(); return nil }}
			})}
		},
		"a replay of the run did not show it": func(func()) Campaign {
			runs := 0
			return Campaign{Subject: toy{run: func(choices *sim.Choices) search.Outcome {
				runs++
				if runs > 1 {
					return search.Outcome{}
				}
				return leaking(choices)
			}}}
		},
	} {
		t.Run(reason, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			campaign := campaignFor(interrupt)
			campaign.Runs, campaign.Out = 1, t.TempDir()
			report, err := campaign.Run(ctx)
			require.NoError(t, err)
			require.Equal(t, explore.Failed, report.Verdict())

			file := report.Findings[0].File
			script, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Equal(t, "whole run\n", string(script))
			assert.FileExists(t, pageOf(file))
			assert.Contains(t, text(t, report), "The script is the whole of run 1 of seed 0, not shrunk, because "+reason)
		})
	}
}

func TestAShrunkScriptReplacesTheWholeRun(t *testing.T) {
	found := mustRun(t, Campaign{Subject: toy{run: leaking}, Runs: 1}).Findings[0]
	assert.Contains(t, string(found.Script), leak.Group())
	assert.Empty(t, found.Problem)
}

func TestAWarningThatComesAndGoesIsNoDivergence(t *testing.T) {
	warned, failed := search.Outcome{Findings: []trace.Finding{wasteful}}, search.Outcome{Findings: []trace.Finding{leak}}
	assert.Empty(t, difference(warned, search.Outcome{}))
	assert.NotEmpty(t, difference(failed, search.Outcome{}))
}
