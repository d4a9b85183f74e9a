package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/internal/campaign"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/search"
	"github.com/csisim/csisim/internal/worker"
)

const (
	workerName = "explore-worker"
	// A worker is started by default only if it gets this many runs, which make up for its start.
	runsPerWorker = 10
	longSearch    = 10_000
)

// cores respects a container's CPU limit. It is read before anything has tuned the runtime for one core.
var cores = runtime.GOMAXPROCS(0)

// workers gives a campaign's Jobs and Spawn, which is nil if the runs are to be made in this process.
func (f *exploreFlags) workers(c campaign.Campaign, from source) (int, func() (io.ReadWriteCloser, error), error) {
	pipe := from.pipe()
	if c.Jobs > 1 && pipe != "" {
		return 0, nil, fmt.Errorf("--jobs %d: %s can be read only once, so give it alone or save it to a file", c.Jobs, pipe)
	}
	jobs := jobsFor(c, len(c.Subject.References()), cores)
	// A long search has a worker even for one job, because renewing the workers is what keeps memory flat.
	if short := c.Runs != 0 && c.Runs <= longSearch; jobs == 1 && short || pipe != "" || f.endpoint.given() {
		return 1, nil, nil
	}
	program, err := worker.New([]string{workerName}, from)
	if err != nil && c.Jobs > 1 {
		return 0, nil, fmt.Errorf("--jobs %d: %w", c.Jobs, err)
	} else if err != nil {
		return 1, nil, nil // Nobody asked for workers, and the search can do without.
	}
	program.Output = os.Stderr
	// A search that is interrupted still needs workers, to save what it found.
	return jobs, func() (io.ReadWriteCloser, error) { return program.Start(context.Background()) }, nil
}

// jobsFor is the number of jobs that a campaign has runs for. Its Jobs is 0 unless the user gave a number.
func jobsFor(c campaign.Campaign, references, cores int) int {
	jobs := cmp.Or(c.Jobs, cores)
	if c.Runs == 0 {
		return jobs
	}
	runs := (c.Runs-1)/max(c.Shard.Of, 1) + 1
	if c.Jobs == 0 {
		// A worker of the suite first runs each workload, as the campaign's first runs do.
		runs /= max(runsPerWorker, references)
	}
	return max(min(jobs, runs), 1)
}

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use: workerName, Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			from, err := worker.Job[source]()
			if err != nil {
				return fmt.Errorf("%s is for \"csisim explore\" and \"csisim suite\" to start: %w", workerName, err)
			}
			// Ctrl-C reaches the whole process group, and what it means is for the parent to say.
			signal.Ignore(os.Interrupt)
			subject, err := workerSubject(from)
			if err != nil {
				return err
			}
			return worker.Serve(func(in io.Reader, out io.Writer) error { return campaign.Serve(subject, in, out) })
		},
	}
}

func workerSubject(from source) (search.Subject, error) {
	if !from.Suite {
		return subjectOf(from, cluster.Config{})
	}
	setup, err := from.script()
	if err != nil {
		return nil, err
	}
	if setup.Digest() != from.Digest {
		return nil, errors.New("the setup's files have changed since the suite began")
	}
	return suiteOf(from, setup, cluster.Config{}), nil
}
