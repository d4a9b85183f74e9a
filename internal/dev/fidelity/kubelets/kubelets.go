// Package kubelets plays the same random sequences on a real kubelet and on the model, and compares the Node calls,
// volumesInUse, the status of pods and claims, and Events. What the real kubelet did is saved as a
// recording, with which the model can be compared again in milliseconds.
package kubelets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
)

// testdata holds the recordings that the tests compare with. It is relative to the module's root.
const testdata = "internal/dev/fidelity/kubelets/testdata"

// Config says which sequences to run, and where.
type Config struct {
	// Seed is that of the first sequence. Each further one takes the next number.
	Seed      uint64
	Sequences int
	// Nodes is how many sequences run side by side.
	Nodes int
	// Recordings is the folder in which recordings are saved. With Reuse, a sequence that has one there is not played
	// on a real kubelet again.
	Recordings string
	Reuse      bool
	// Logs is the folder for the logs of the real programs.
	Logs string
	// Out gets the differences.
	Out io.Writer
}

// job is a sequence to record, as the model played it.
type job struct {
	file     string
	modelled sequence
}

// Run compares the model with a real kubelet. It starts a control plane of its own, unless every sequence has a
// recording that it may reuse.
func Run(ctx context.Context, config Config) (*compare.Tally, error) {
	if err := os.MkdirAll(config.Recordings, 0o755); err != nil {
		return nil, err
	}
	var files []string
	var jobs []job
	for i := range uint64(config.Sequences) {
		s := generate(config.Seed + i)
		file := filepath.Join(config.Recordings, s.name()+".json")
		files = append(files, file)
		if _, err := os.Stat(file); config.Reuse && !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		modelled, err := simulate(s)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job{file, modelled})
	}
	if err := record(ctx, config, jobs); err != nil {
		return nil, err
	}
	return compareFiles(files, config.Out)
}

// Record makes again those of the tests' recordings whose path matches, and counts them. It uses the Nodes, Logs and
// Out of the configuration.
func Record(ctx context.Context, only *regexp.Regexp, config Config) (int, error) {
	files, err := filepath.Glob(filepath.Join(testdata, "*.json"))
	if err != nil {
		return 0, err
	}
	var jobs []job
	for _, file := range files {
		if !only.MatchString(filepath.ToSlash(file)) {
			continue
		}
		_, modelled, err := replay(file)
		if err != nil {
			return 0, err
		}
		jobs = append(jobs, job{file, modelled})
	}
	return len(jobs), record(ctx, config, jobs)
}

// replay reads a recording, and has the model play its actions.
func replay(file string) (recorded, modelled sequence, err error) {
	if recorded, err = load(file); err == nil {
		modelled, err = simulate(recorded)
	}
	return recorded, modelled, err
}

func newTally() *compare.Tally { return &compare.Tally{Subject: "Kubelet sequences", Known: known} }

func compareFiles(files []string, out io.Writer) (*compare.Tally, error) {
	tally := newTally()
	for _, file := range files {
		recorded, modelled, err := replay(file)
		if err != nil {
			return nil, err
		}
		if report := tally.Count(firstDifferences(recorded, modelled)); report != "" {
			_, _ = fmt.Fprintf(out, "%s  recorded in %s\n", report, file)
		}
	}
	return tally, nil
}

// record plays sequences on real kubelets. One that differs from the model for no known cause is played once more with
// longer waits, because a busy machine can keep a kubelet quiet in the middle of its work. The second recording stands.
func record(ctx context.Context, config Config, jobs []job) (err error) {
	if len(jobs) == 0 {
		return nil
	}
	programs, err := plane.Find(ctx, config.Out)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintln(config.Out, "Building the kubelet, which takes minutes the first time")
	kubelet, err := plane.BuildKubelet(ctx)
	if err != nil {
		return err
	}
	p, err := plane.Start(ctx, programs, filepath.Join(config.Logs, "kubelets"))
	if err != nil {
		return err
	}
	defer func() {
		// If a program died or a signal came, report that, and not the failed request that followed.
		if cause := context.Cause(p.Context()); cause != nil {
			err = cause
		}
		err = errors.Join(err, p.Stop())
	}()
	cluster, err := newRealCluster(p, kubelet)
	if err != nil {
		return err
	}
	for _, slowness := range []int{1, 2} {
		start, count := time.Now(), len(jobs)
		if jobs, err = cluster.recordAll(jobs, config.Nodes, slowness, programs.Versions); err != nil {
			return err
		}
		_, _ = fmt.Fprintf(config.Out, "Played %d sequences on real kubelets in %v; %d of them differ for no known cause\n",
			count, time.Since(start).Round(time.Second), len(jobs))
		if len(jobs) == 0 {
			break
		}
	}
	return nil
}

// recordAll saves a recording for each job, and gives the jobs that differ from the model for no known cause.
func (c *realCluster) recordAll(jobs []job, nodes, slowness int, versions string) (differing []job, err error) {
	queue := make(chan job, len(jobs))
	for _, j := range jobs {
		queue <- j
	}
	close(queue)
	var mutex sync.Mutex
	var workers sync.WaitGroup
	for range min(nodes, len(jobs)) {
		workers.Go(func() {
			for j := range queue {
				recorded, failure := c.record(j.modelled, slowness)
				if failure == nil {
					recorded.RecordedWith = versions
					failure = recorded.save(j.file)
				}
				mutex.Lock()
				err = errors.Join(err, failure)
				if failure == nil && len(newTally().Unexplained(firstDifferences(recorded, j.modelled))) > 0 {
					differing = append(differing, j)
				}
				mutex.Unlock()
			}
		})
		// Kubelets that all start together would starve each other.
		time.Sleep(time.Second)
	}
	workers.Wait()
	return differing, err
}
