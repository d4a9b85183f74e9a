package cluster

import (
	"time"

	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/tracedata"
)

// Runner decides when a scenario's actions happen, and takes the cluster's steps while the scenario waits.
// PlainRunner does what the scenario says. Package search has the other implementation.
type Runner interface {
	// Caller says on whose behalf the cluster's methods are being called just now.
	Caller() Caller
	// Act calls do when it is the action's turn. The name is the same whenever the same action comes up.
	Act(name string, do func(byUser bool) record.Command)

	// Step waits for one step, and reports whether there was one.
	Step() bool
	// Take waits for the oldest waiting step that the selector picks, after skipping so many, even if it is held.
	Take(selector tracedata.Selector, skip int) bool
	// Until waits until done is true, for at most limit, and reports whether it came true.
	Until(limit time.Duration, done func() bool) bool
	// Settle waits until the cluster is quiet, and names the calls that are still being retried.
	Settle() (retrying []string)
	// AwaitObject gives controllers the time to make an object that the scenario is about to change. It reports whether
	// it did: if so, an object that is still missing is no mistake.
	AwaitObject(exists func() bool) (waited bool)
	// Expect judges an expectation of a script, and ends the scenario if it does not hold.
	Expect(expectation Expectation)

	// SeenSteps is the number of steps that the scenario has had the chance to see.
	SeenSteps() int
	// WaitLimit is the virtual time that a wait gets if it asks for limit.
	WaitLimit(limit time.Duration) time.Duration
	// AfterStep is called after each step that is not part of an action.
	AfterStep()
}

// Caller tells apart those who use a cluster.
type Caller int

const (
	// PlainScenario is a scenario that has the cluster to itself.
	PlainScenario Caller = iota
	// SearchedScenario is a scenario whose steps a search takes.
	SearchedScenario
	// Search is the search itself, as it injects a fault.
	Search
	// SavedScript is a saved failure that takes the steps of a scenario in the place of a search.
	SavedScript
)

// Expectation is an expect command of a script.
type Expectation struct {
	About ExpectationKind
	// Check reports a failure to the cluster if the expectation does not hold.
	Check func() bool
	// Reached, if set, says that the run has gone far enough to have met the expectation, even if it went further.
	Reached func() bool
}

// ExpectationKind says what an expectation is about. That decides what it means in another order of events.
type ExpectationKind int

const (
	// State must come about in any order of events.
	State ExpectationKind = iota
	// History describes one order of events, and does not apply to a run that goes otherwise.
	History
	// Absence says that something never happens, which holds only without faults.
	Absence
)

// SetRunner hands the run over to another runner.
func (c *Cluster) SetRunner(runner Runner) { c.runner = runner }

// Caller says on whose behalf the cluster's methods are being called just now.
func (c *Cluster) Caller() Caller { return c.runner.Caller() }

// choosesOrder reports whether the order of events is the scenario's own doing.
func (c *Cluster) choosesOrder() bool { return c.Caller() == PlainScenario && c.SavedWith == "" }

// PlainRunner lets a scenario take its own steps, so nothing happens unless the scenario waits.
type PlainRunner struct{ Cluster *Cluster }

func (PlainRunner) Caller() Caller                                    { return PlainScenario }
func (PlainRunner) Act(_ string, do func(byUser bool) record.Command) { do(true) }
func (r PlainRunner) Step() bool                                      { return r.Cluster.World.Step() }
func (r PlainRunner) Take(selector tracedata.Selector, skip int) bool {
	return r.Cluster.World.Take(selector, skip)
}
func (r PlainRunner) Until(limit time.Duration, done func() bool) bool {
	return r.Cluster.World.Until(limit, done)
}
func (r PlainRunner) Settle() []string                          { return r.Cluster.World.Settle() }
func (PlainRunner) AwaitObject(func() bool) bool                { return false }
func (r PlainRunner) SeenSteps() int                            { return len(r.Cluster.World.Trace()) }
func (PlainRunner) WaitLimit(limit time.Duration) time.Duration { return limit }
func (PlainRunner) AfterStep()                                  {}

func (r PlainRunner) Expect(expectation Expectation) {
	if !expectation.Check() {
		r.Cluster.FailNow()
	}
}
