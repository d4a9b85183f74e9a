package cluster

import (
	"fmt"
	"time"

	"github.com/csisim/csisim/internal/audit/differential"
	"github.com/csisim/csisim/internal/baseline"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/release"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Result is the outcome of one run. scenarios.Result has the same fields, and documents them.
type Result struct {
	Trace        trace.Trace
	Processes    []string
	Failures     []string
	Findings     []trace.Finding
	Expected     []string
	NotSimulated []string
	BadInput     error
	Undecided    error
	Leaked       string
}

// Passed reports whether the run ended with nothing wrong.
func (r Result) Passed() bool { return len(r.Failures) == 0 && r.BadInput == nil && r.Undecided == nil }

// Config describes a run.
type Config struct {
	// Seed, if set, orders the steps of Play at random. Otherwise the oldest step goes first.
	Seed *uint64
	// Strict makes known bugs, warnings and expected findings fail too.
	Strict bool
	// Baseline, if set, has findings that do not fail.
	Baseline *baseline.Baseline
	// Release, if set, is the release of Kubernetes. The scenario may then ask for no other.
	Release release.Release
	// Endpoint, if set, is the cluster's only driver.
	Endpoint Endpoint
	// Before runs ahead of the scenario. What it does is not recorded, and so is no part of a saved failure.
	Before Scenario
	// References, if set, are the undisturbed runs with which this one is compared.
	References *differential.References
	// Quiet and DropLogs leave out the processes' logs, which saves time and memory; see sim.Config.
	Quiet, DropLogs bool

	// The remaining fields are for a cluster that a person drives, at a prompt or with kubectl.

	// Interactive leaves out the checks, unless the scenario calls Finish.
	Interactive bool
	// StartAt is the virtual time at which the cluster is made.
	StartAt time.Duration
	// MaxSteps replaces the engine's usual limit.
	MaxSteps int
	// OnStep is called after each step.
	OnStep func(*Cluster, *trace.Step)
}

// RealTries is how often a run is made with a driver in another process before its failure is taken to be gone.
const RealTries = 5

// Play runs a scenario, brings the cluster to rest and judges the run. With a driver in another process, a run that
// does not fail is made again if it is a saved failure or depends on real time.
func Play(config Config, scenario Scenario) Result {
	for try := 1; ; try++ {
		c, result := playOnce(config, scenario)
		chancy := config.Endpoint != nil && (c.SavedWith != "" || c.host.Raced())
		if !chancy || try == RealTries || result.BadInput != nil || c.Result.Undecided != nil || config.Endpoint.Trouble() != nil {
			return result
		} else if last := len(result.Failures) - 1; last >= 0 {
			if try > 1 {
				result.Failures[last] += fmt.Sprintf("\n(This is try %d. The earlier ones did not fail, since a real driver's timing varies.)", try)
			}
			return result
		}
	}
}

func playOnce(config Config, scenario Scenario) (*Cluster, Result) {
	var strategy sim.Strategy
	if config.Seed != nil {
		strategy = sim.Random(sim.Seeded(*config.Seed))
	}
	c := perform(config, strategy, func(c *Cluster) {
		c.Explains = true
		scenario(c)
		c.Finish()
	})
	result := c.Judge(config.Strict, config.Baseline)
	if result.Passed() {
		result.Undecided = c.Unexercised()
	}
	return c, result
}

// Perform makes one run, and gives its cluster for what that has recorded. It is up to drive to call Finish.
func Perform(config Config, drive Scenario) *Cluster { return perform(config, nil, drive) }

func perform(config Config, strategy sim.Strategy, drive Scenario) *Cluster {
	c := newCluster()
	c.references = config.References
	if c.references != nil {
		c.Record.HasFixedName = c.references.HasFixedName
	}
	// A scenario that panics may have made real volumes too.
	defer c.closeDrivers()
	engine := sim.Config{Strategy: strategy, Quiet: config.Quiet, DropLogs: config.DropLogs, MaxSteps: config.MaxSteps, OnWait: c.recordWait}
	engine.OnStep = func(step *trace.Step) {
		if c.World == nil {
			return
		}
		c.afterStep(step)
		if config.OnStep != nil {
			config.OnStep(c, step)
		}
	}
	run := sim.Run(engine, func(w *sim.World) {
		if config.StartAt > 0 {
			w.Advance(config.StartAt)
		}
		c.World = w
		defer func() { c.Result.Processes = w.Processes() }()
		c.setRelease(config.Release)
		if config.Endpoint != nil {
			config.Endpoint.Install(c)
		}
		if config.Before != nil {
			config.Before(c)
			c.Record = record.Run{HasFixedName: c.Record.HasFixedName}
		}
		drive(c)
	})
	c.conclude(run, config.Interactive)
	return c
}

// conclude completes the result of a run whose world has ended.
func (c *Cluster) conclude(run sim.Result, interactive bool) {
	c.Result.Trace, c.Result.Undecided, c.Result.Leaked = run.Trace, run.Undecided, run.Leaked
	if run.BadInput != nil {
		c.Result.BadInput, c.Abandoned, c.Refused = run.BadInput, run.BadInput, run.BadInput
	}
	if c.World == nil {
		// The engine refused the run before it began.
		return
	}
	c.Record.Trace = run.Trace
	judgeable := c.host.Conclude()
	c.closeDrivers()
	if !interactive {
		c.reportLeak(run.LeakedBy)
		c.reportUnstopped(run.Unstopped)
	}
	if judgeable && !interactive && !c.Audited && c.Result.BadInput == nil {
		// The run was cut short, so only what went wrong on the way can be judged.
		c.Judgement = c.judgeTrace(run.Trace, false)
		c.Result.Findings = append(c.Result.Findings, c.Judgement.Findings...)
	}
	c.reportHotLoop(run.HotLoop)
	c.explainControllers()
	c.hideCredentials()
}

// recordWait is needed only where the run may be shrunk.
func (c *Cluster) recordWait(step *trace.Step) {
	if !c.choosesOrder() {
		c.Record.Waits = append(c.Record.Waits, record.Wait{Step: step, From: len(c.World.Trace())})
	}
}
