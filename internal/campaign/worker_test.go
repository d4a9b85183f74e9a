package campaign

import (
	"encoding/gob"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/search/perturb"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
	"github.com/csisim/csisim/sim/trace"
)

func TestJobsDoNotChangeTheReport(t *testing.T) {
	uneven := toy{run: func(choices *sim.Choices) search.Outcome {
		time.Sleep(rand.N(time.Second))
		return dice(choices)
	}}
	for _, campaign := range []Campaign{{}, {Shard: explore.Shard{Index: 1, Of: 2}}, {StopWhen: func(f trace.Finding) bool { return f.Warning }}} {
		campaign.Subject, campaign.Seed, campaign.Runs, campaign.Out = uneven, 3, 600, t.TempDir()
		synctest.Test(t, func(t *testing.T) {
			one := mustRun(t, campaign)
			campaign.Spawn, campaign.Jobs = serving(uneven), 5
			assert.NotEmpty(t, one.Findings)
			assert.Equal(t, one, mustRun(t, campaign))
		})
	}
}

func TestTheSearchGoesOnWhileAWorkerShrinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subject := toy{
			run: func(*sim.Choices) search.Outcome {
				time.Sleep(time.Second)
				return search.Outcome{Findings: []trace.Finding{leak}}
			},
			reproduce: func(<-chan struct{}) error { time.Sleep(100 * time.Second); return nil },
		}
		report, err := Campaign{Subject: subject, Runs: 200, Spawn: serving(subject), Jobs: 2}.Run(t.Context())
		require.NoError(t, err)
		assert.InDelta(t, (200+10+100)/2, report.Seconds, 3, "virtual seconds of runs, replays and shrinking, over two workers")
	})
}

func TestAWorkersDeathLosesNothing(t *testing.T) {
	campaign := Campaign{Subject: toy{run: dice}, Seed: 1, Runs: 200}
	want := mustRun(t, campaign)
	var runs, shrinks atomic.Int32
	campaign.Jobs, campaign.Spawn = 2, spawner(func(die func()) search.Subject {
		return toy{
			run: func(choices *sim.Choices) search.Outcome {
				if runs.Add(1) == 5 {
					die()
				}
				return dice(choices)
			},
			reproduce: func(<-chan struct{}) error {
				if shrinks.Add(1) == 1 {
					die()
				}
				return nil
			},
		}
	})
	assert.Equal(t, want, mustRun(t, campaign))
	assert.EqualValues(t, 2, shrinks.Load())
}

func TestARunThatKillsTwoWorkersIsNamed(t *testing.T) {
	deadly := spawner(func(die func()) search.Subject {
		return toy{run: func(choices *sim.Choices) search.Outcome {
			if perturb.Read(choices) != nil {
				die()
			}
			return search.Outcome{}
		}}
	})
	report := mustRun(t, Campaign{Subject: toy{references: [][]uint32{nil}}, Runs: 30, Jobs: 2, Spawn: deadly})
	assert.Equal(t, 30, report.Runs)
	assert.Equal(t, 1, report.Lost)
	assert.Equal(t, explore.Undecided, report.Verdict())
	assert.Contains(t, text(t, report), "LOST run 1 of seed 0: it killed 2 workers")
}

func TestAWorkerIsReplacedAfterAStall(t *testing.T) {
	var started atomic.Int32
	stalls := always(search.Outcome{Undecided: errToy})
	report := mustRun(t, Campaign{Subject: stalls, Runs: 3, Spawn: spawner(func(func()) search.Subject { started.Add(1); return stalls })})
	assert.Equal(t, 3, report.Undecided)
	assert.EqualValues(t, 3, started.Load())
}

func TestAWorkerIsReplacedBeforeItGrowsOld(t *testing.T) {
	var started atomic.Int32
	quiet := always(search.Outcome{})
	report := mustRun(t, Campaign{Subject: quiet, Runs: 2*workerTasks + 1, Spawn: spawner(func(func()) search.Subject { started.Add(1); return quiet })})
	assert.Equal(t, 2*workerTasks+1, report.Runs)
	assert.EqualValues(t, 3, started.Load())
}

type edition struct {
	search.Subject
	digest string
}

func (e edition) Digest() string { return e.digest }

func TestAWorkerThatReadOtherFilesDoesNoWork(t *testing.T) {
	editedAfterStart := func(subject search.Subject) Campaign {
		var started atomic.Int32
		return Campaign{Subject: edition{subject, "first"}, Runs: workerTasks + 10, Spawn: spawner(func(func()) search.Subject {
			if started.Add(1) == 1 {
				return edition{subject, "first"}
			}
			return edition{always(search.Outcome{Findings: []trace.Finding{leak}}), "edited"}
		})}
	}
	report := mustRun(t, editedAfterStart(always(search.Outcome{})))
	assert.Equal(t, workerTasks+10, report.Runs, "the old worker goes on")
	assert.Empty(t, report.Findings)

	_, err := editedAfterStart(always(search.Outcome{Undecided: errToy})).Run(t.Context())
	assert.ErrorContains(t, err, "files have changed")
}

func TestAWorkerThatCannotStartEndsTheCampaign(t *testing.T) {
	mute := func() (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		return near, far.Close()
	}
	for _, spawn := range []func() (io.ReadWriteCloser, error){mute, func() (io.ReadWriteCloser, error) { return nil, errToy }} {
		_, err := Campaign{Subject: toy{}, Jobs: 2, Spawn: spawn}.Run(t.Context())
		assert.ErrorContains(t, err, "cannot start a worker")
	}
}

func TestServeEndsWithItsInputEvenDuringARun(t *testing.T) {
	in, tasks := io.Pipe()
	go func() { assert.NoError(t, gob.NewEncoder(tasks).Encode(task{Run: 1})) }()
	endless := toy{run: func(*sim.Choices) search.Outcome {
		_ = tasks.Close()
		<-t.Context().Done()
		return search.Outcome{}
	}}
	assert.NoError(t, Serve(endless, in, io.Discard))
}
