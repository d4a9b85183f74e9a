package scenarios

import (
	"slices"
	"sync"

	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/search/schedule"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/explore"
)

// Suite takes a driver through the stock workloads, fitted to it, in any order and with faults.
type Suite struct {
	subject *subject
	// prepare is the part of each scenario that comes before its workload.
	prepare func(*Cluster)
	survey  func() *survey
}

// SkipWorkloads leaves workloads out of the suite on purpose. A name also covers those that start with it and
// a dash: "snapshot" covers "snapshot-retry". A name that no workload has is bad input.
func SkipWorkloads(workloads ...string) Option {
	return func(s *settings) { s.skip = append(s.skip, workloads...) }
}

// NewSuite makes the suite for the first driver that setup installs. If the driver needs parameters
// or secrets, setup also applies a StorageClass, which the workloads' classes copy. A claim that it
// applies gives the workloads' claims their size, access mode and volume mode.
func NewSuite(setup func(*Cluster), options ...Option) *Suite {
	earlier := settingsOf(options).before
	return newSuite(func(*Cluster) {}, append(slices.Clip(options), Before(func(c *Cluster) {
		if earlier != nil {
			earlier(c)
		}
		c.world.Setup(func() {
			setup(c)
			c.addSuiteClasses()
			c.Settle()
		})
	})))
}

// Suite is NewSuite with the script, or its manifests, as the setup. Saved failures include it.
func (s *Script) Suite(options ...Option) *Suite {
	return newSuite(func(c *Cluster) {
		c.line = s.source.File + ":1"
		if s.bare != nil {
			c.applySuiteSetup(s.bare)
		} else {
			s.Scenario(c)
		}
		c.addSuiteClasses()
	}, options)
}

// applySuiteSetup applies manifests without their pods, which would compete with those of the workloads.
func (c *Cluster) applySuiteSetup(objects []manifest.Object) {
	if slices.ContainsFunc(objects, makesPods) {
		c.notSimulated("the setup's pods and their workloads: the suite runs its own")
	}
	c.apply(c.prepareFor(slices.DeleteFunc(slices.Clone(objects), makesPods)))
	c.up()
	if d := c.drivers[0]; d.mock != nil && d.name != defaultMock {
		c.doubts = append(c.doubts, "The suite tested a mock, and not "+d.name+". Give the driver's socket with --endpoint.")
	}
}

func newSuite(prepare func(*Cluster), options []Option) *Suite {
	s := &Suite{prepare: prepare}
	s.survey = sync.OnceValue(s.makeSurvey)
	s.subject = newSubject(options, func(choices *sim.Choices) func(*Cluster) {
		return s.scenarioOf(s.survey().choose(choices))
	})
	s.subject.generated, s.subject.stock = true, true
	return s
}

func (s *Suite) scenarioOf(w *fittedWorkload) func(*Cluster) {
	return func(c *Cluster) {
		s.prepare(c)
		c.addClassFor(w.name)
		w.script.Scenario(c)
	}
}

// Campaign gives c with the suite as its subject. One run of each workload, in the plain order and
// with no faults but its own, comes ahead of the c.Runs runs of the search.
func (s *Suite) Campaign(c explore.Campaign) explore.Campaign {
	c.Subject, c.First = s.Subject(), nil
	for i := range s.survey().workloads {
		// A run first chooses whether it belongs to the sweep, and then its workload. Zeros follow.
		c.First = append(c.First, []uint32{0, uint32(i)})
	}
	switch {
	case s.survey().blocked[basicWorkload] != "":
		// Faults can show nothing more of a driver that fails without them.
		c.Runs = len(c.First)
	case c.Runs > 0:
		c.Runs += len(c.First)
	}
	return c
}

// Subject is the suite as something for an explore.Campaign to search. Its runs choose their workloads
// at random, and a report that lacks one is undecided. Campaign makes sure that none is lacking.
func (s *Suite) Subject() explore.Subject { return suiteSubject{s.subject, s} }

type suiteSubject struct {
	*subject
	suite *Suite
}

func (s suiteSubject) Run(choices *sim.Choices) explore.Outcome {
	found := s.suite.survey()
	if found.mistake != nil {
		return explore.Outcome{BadInput: found.mistake}
	}
	var chosen *fittedWorkload
	noting := *s.subject
	noting.scenario = func(choices *sim.Choices) func(*Cluster) {
		chosen = found.choose(choices)
		return s.suite.scenarioOf(chosen)
	}
	outcome := noting.Run(choices)
	outcome.Exercised = map[string]int{}
	for _, w := range found.workloads {
		outcome.Exercised[exercisedKey(w.name)] = 0
	}
	if chosen != nil && outcome.Inapplicable == "" && outcome.Undecided == nil {
		outcome.Exercised[exercisedKey(chosen.name)] = 1
	}
	for _, name := range sortedNames(found.blocked) {
		outcome.Doubts = append(outcome.Doubts, doubtAbout(name, found.blocked[name]))
	}
	outcome.NotSimulated = slices.Concat(outcome.NotSimulated, found.notSimulated)
	return outcome
}

// exercisedKey names a workload in a report's Exercised.
func exercisedKey(workload string) string { return "the workload " + workload }

func (s suiteSubject) Sweep() [][]uint32 {
	if plain := s.suite.survey().plain; plain != nil && !s.noFaults {
		return schedule.SweepCalls(plain)
	}
	return nil
}
