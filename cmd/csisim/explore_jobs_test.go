package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/sim/explore"
)

// Most tests search a toy, whose runs take less time than the start of a worker.
func init() { cores = 1 }

func TestJobsFitTheRuns(t *testing.T) {
	for _, test := range []struct {
		campaign campaign.Campaign
		want     int
	}{
		{campaign.Campaign{}, 8},
		{campaign.Campaign{Runs: 200}, 8},
		{campaign.Campaign{Runs: 200, Shard: explore.Shard{Of: 5}}, 4},
		{campaign.Campaign{Runs: 19}, 1},
		{campaign.Campaign{Runs: 3, Jobs: 16}, 3},
		{campaign.Campaign{Runs: 200, Jobs: 16}, 16},
	} {
		assert.Equal(t, test.want, jobsFor(test.campaign, 1, 8), "%+v", test.campaign)
	}
	assert.Equal(t, 1, jobsFor(campaign.Campaign{Runs: 45}, 25, 8), "each worker of the suite repeats its 25 workloads")
}

func TestAllCoresAreUsedWhereTheyCanBe(t *testing.T) {
	cores = 2
	defer func() { cores = 1 }()
	// In this process, the toy would end the test.
	_, stdout, _ := csisim("toy deadly", "explore", "-", "--runs=20", "--out=")
	assert.Contains(t, stdout, "it killed 2 workers")

	file, err := os.Open(claimFile)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	for _, test := range []struct {
		arguments []string
		jobs      int
	}{
		{[]string{claimFile, podFile}, 2},
		{[]string{piped(t, claimFile)}, 2},
		{[]string{piped(t, claimFile), podFile}, 1},
		{[]string{fmt.Sprint("/dev/fd/", file.Fd()), podFile}, 1},
		{[]string{claimFile, "--endpoint=unix:///none.sock"}, 1},
	} {
		var flags exploreFlags
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.define(set)
		require.NoError(t, set.Parse(test.arguments))
		from, err := readSource(nil, set.Args())
		require.NoError(t, err)
		jobs, spawn, err := flags.workers(campaign.Campaign{Subject: toy(""), Runs: 200}, from)
		require.NoError(t, err)
		assert.Equal(t, test.jobs, jobs, test.arguments)
		assert.Equal(t, test.jobs > 1, spawn != nil, test.arguments)
	}
}

func TestAnExhaustiveSearchShowsItsEstimate(t *testing.T) {
	now := campaign.Progress{Runs: 100, Total: 400, Estimated: true, Findings: 1, Elapsed: 10 * time.Second}
	var terminal, log strings.Builder
	(&meter{terminal: &terminal, exhaustive: true}).show(now)
	assert.Equal(t, "\r[####------------] 100 of about 400 runs, 30 s left, 1 found", terminal.String())

	for _, exhaustive := range []bool{true, false} {
		m := newMeter(&log, &log, exhaustive)
		m.show(now)
		m.show(now)
		m.clear()
	}
	assert.Equal(t, "csisim: tried 100 of about 400 runs, 30 s left, 1 found\n", log.String())
}

func TestTheSystematicFlagsNameTheSearch(t *testing.T) {
	line := strings.Fields("explore - --exhaust 2 --stale-lists --runs 40 --out=")
	_, stdout, _ := csisim("toy fixed", line...)
	assert.Regexp(t, `Repeat: csisim explore - --seed 1 --runs \d+ --exhaust 2 --stale-lists\n`, stdout)
	_, stdout, _ = csisim("toy fixed", append(line, "--json")...)
	assert.Equal(t, "- --exhaust 2 --stale-lists", decodeReport(t, stdout).Name)
}
