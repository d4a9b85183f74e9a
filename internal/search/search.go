// Package search runs a scenario in other orders and with faults, and shrinks a run that goes wrong to a short script.
//
// A [Search] is a function from a stream of random choices to the [Outcome] of one run. Package campaign
// decides which streams to try. Package schedule turns a stream into an order of steps and a set of faults.
package search

import (
	"regexp"
	"sync"

	"github.com/csisim/csisim/internal/audit/differential"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim"
)

// Options are those of a search.
type Options struct {
	cluster.Config
	// NoFaults varies only the order of steps.
	NoFaults bool
	// StaleLists lets a restarted process get its first lists from an API server that lags behind.
	StaleLists bool
	// TestsDriver counts the first driver as the code under test, even if it is a mock.
	TestsDriver bool
	// Unpruned makes a systematic search try even the perturbations that are thought to show nothing new.
	Unpruned bool
	// Order is for measuring one order against the others. The default mixes them.
	Order schedule.Order
	// UntilLog, if set, makes the search look for nothing but a log line that matches.
	UntilLog *regexp.Regexp
	// HidesKnown says that the report will not show the known bugs that do not fail, so their scripts are hardly shrunk.
	HidesKnown bool
	// KeepLogs keeps the processes' logs in every run, which is slower.
	KeepLogs bool
}

// Search is a scenario, or a family of them, as a function of a run's choices.
type Search struct {
	Options
	// Assumptions is nil unless the search is of bare manifests.
	Assumptions func() []string

	choose func(*sim.Choices) cluster.Scenario
	// generated scenarios differ from run to run.
	generated bool
	// inGo marks a scenario that no script can replace, so that a saved failure must run over it.
	inGo bool
	// waitsOnlyPace says that a wait which runs out is no failure, and the checks alone judge a run.
	waitsOnlyPace bool
	digest        string
	// varies is set while a run is shrunk whose replays differ, by the chance of a user's controller.
	varies bool
	// roughly is set while a known bug is saved that the report will not show.
	roughly bool

	// plain is the run without faults, oldest step first. mistake is what is wrong with the scenario itself.
	plain   func() *cluster.Cluster
	mistake func() error
	// undisturbed is nil unless the scenario has a controller of the user's.
	undisturbed func() *differential.References
	// shrunk has the latest run with a real driver of which a failure has been shrunk. Such a search has only one job.
	shrunk map[string]*shrunkRun
	// doubts hold for every run.
	doubts func() []string
	// references, if set, lists the choices of the workloads that a systematic search perturbs.
	references func() [][]uint32
}

func newSearch(options Options, choose func(*sim.Choices) cluster.Scenario) *Search {
	s := &Search{Options: options, choose: choose, shrunk: map[string]*shrunkRun{}, doubts: func() []string { return nil }}
	s.plain = sync.OnceValue(func() *cluster.Cluster { return s.RunPlain(choose(sim.Replay(nil))) })
	s.undisturbed = func() *differential.References { return nil }
	s.mistake = sync.OnceValue(func() error {
		// Choosing the scenario may take a run of its own.
		scenario := choose(sim.Replay(nil))
		return cluster.Perform(s.config(), func(c *cluster.Cluster) {
			scenario(c)
			c.CheckRulesFired()
		}).Abandoned
	})
	return s
}

// OfFunc searches a scenario that is written in Go.
func OfFunc(scenario cluster.Scenario, options Options) *Search {
	options.KeepLogs = true
	s := newSearch(options, func(*sim.Choices) cluster.Scenario { return scenario })
	s.inGo, s.undisturbed = true, sync.OnceValue(s.runUndisturbed)
	s.doubts = sync.OnceValue(func() []string { return s.plain().WhyControllersIdled() })
	return s
}

// OfScript searches a script. Manifests without a script are applied, and deleted again.
func OfScript(source *script.Script, options Options) *Search {
	options.KeepLogs = options.KeepLogs || source.ReadsLogs()
	s := newSearch(options, func(*sim.Choices) cluster.Scenario { return source.Scenario })
	if source.Bare != nil {
		s = ofManifests(source, options)
	}
	s.digest = source.Digest()
	return s
}

// OfWorkloads searches scenarios that only exercise a driver. Each run chooses one, and the checks alone judge it.
func OfWorkloads(choose func(*sim.Choices) cluster.Scenario, options Options) *Search {
	s := newSearch(options, choose)
	s.generated, s.waitsOnlyPace = true, true
	return s
}

func (s *Search) config() cluster.Config {
	config := s.Config
	config.Quiet = !s.KeepLogs && s.UntilLog == nil
	return config
}

func (s *Search) perform(drive cluster.Scenario) *cluster.Cluster {
	config := s.config()
	config.References = s.undisturbed()
	return cluster.Perform(config, drive)
}

// RunPlain runs a scenario as a search does, but oldest step first and without faults.
func (s *Search) RunPlain(scenario cluster.Scenario) *cluster.Cluster {
	return cluster.Perform(s.config(), func(c *cluster.Cluster) { runScenario(c, scenario, nil, schedule.Plain(), map[string]int{}) })
}

// Plain is the run without faults. It is nil if the scenario has a mistake.
func (s *Search) Plain() *cluster.Cluster {
	if s.mistake() != nil {
		return nil
	}
	return s.plain()
}

func (s *Search) Digest() string { return s.digest }

func (s *Search) LogPattern() string {
	if s.UntilLog == nil {
		return ""
	}
	return s.UntilLog.String()
}
