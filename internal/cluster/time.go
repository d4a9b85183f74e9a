package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// DefaultWaitLimit is how much virtual time a wait allows unless told otherwise.
const DefaultWaitLimit = 30 * time.Minute

// Step takes the next step that is not held, and reports whether there was one.
func (c *Cluster) Step() bool {
	c.Up()
	return c.runner.Step()
}

// MustStep is Step for a scenario that cannot go on without one.
func (c *Cluster) MustStep() {
	if taken := c.Step(); !taken {
		c.abandon("there is no step to take", c.describeWaiting())
	}
}

// Take takes the oldest waiting step that the selector picks, after skipping so many, even if it is held. If there is
// none, it does what TakeLate does.
func (c *Cluster) Take(step string, skip int) {
	selector := c.Selector(step)
	if taken := c.runner.Take(selector, skip); taken {
		return
	}
	if skip > 0 {
		c.abandon(fmt.Sprintf("fewer than %d steps %q are waiting", skip+1, selector), c.describeWaiting())
	}
	if !c.World.CanTakeLate(selector) {
		c.abandon(fmt.Sprintf("no step %q is waiting", selector), c.describeWaiting())
	}
	c.TakeLate(step)
}

// TakeLate lands the oldest write that the selector picks among those whose sender has died or given up.
func (c *Cluster) TakeLate(step string) {
	selector := c.Selector(step)
	if selector.Reply {
		c.Invalidf("a late write has no reply")
	}
	c.actAs(slices.Concat([]string{"step"}, strings.Fields(selector.String()), []string{"--late"}), func() {
		if taken := c.World.TakeLate(selector); !taken {
			c.abandon(fmt.Sprintf("no write %q can land late", selector), c.describeLateWrites())
		}
	})
}

func (c *Cluster) describeLateWrites() string {
	var lines []string
	for _, selector := range c.World.LateWrites() {
		lines = append(lines, selector.String())
	}
	if len(lines) == 0 {
		return "; a write can for 34s after its sender died, gave up or got an injected Timeout, but not after a settle or its release"
	}
	return "; these can:\n  " + strings.Join(lines, "\n  ")
}

// dropLateWrites leaves them alone in a scenario that is being searched, because its search may be about to land one.
func (c *Cluster) dropLateWrites(selector tracedata.Selector) {
	if c.Caller() != SearchedScenario {
		c.World.DropLateWrites(selector)
	}
}

// Until runs up to and including the next step that the selector picks.
func (c *Cluster) Until(step string) {
	selector := c.Selector(step)
	next := c.runner.SeenSteps()
	came := c.RunUntil(DefaultWaitLimit, func() bool {
		steps := c.World.Trace()
		for ; next < len(steps); next++ {
			if !steps[next].Setup && selector.Matches(&steps[next]) {
				return true
			}
		}
		return false
	})
	if !came {
		c.abandon(fmt.Sprintf("no step %q in %v", selector, DefaultWaitLimit), c.describeWaiting()+c.whyWaiting(""))
	}
}

// RunUntil runs until done is true, for at most limit, and reports whether it came true.
func (c *Cluster) RunUntil(limit time.Duration, done func() bool) bool {
	allowed := min(limit, c.timeLeft())
	came := c.runner.Until(allowed, done)
	if !came && allowed < limit {
		c.refuseTime("waiting", limit)
	}
	return came
}

// Advance moves the clock by d, taking steps as they come.
func (c *Cluster) Advance(d time.Duration) {
	if d < 0 {
		c.Rejectf("the clock cannot go back by %v", -d)
	}
	c.checkAdvance(d)
	c.Up().Note("advance", d.String())
	c.RunUntil(d, func() bool { return false })
}

// Settle runs until the cluster is quiet, and gives a line for each call that is still being retried.
func (c *Cluster) Settle() (retrying []string) {
	c.Up()
	c.dropLateWrites(tracedata.Selector{})
	retrying = c.runner.Settle()
	for _, call := range retrying {
		c.World.Note("settle", "still retrying: "+call)
	}
	return retrying
}

// Expect judges an expectation of a script, and ends the scenario if it does not hold.
func (c *Cluster) Expect(expectation Expectation) { c.runner.Expect(expectation) }

// Wait runs until check passes. If it still fails after limit, that failure ends the scenario.
func (c *Cluster) Wait(limit time.Duration, check func()) { c.WaitFor("", limit, check) }

// WaitFor is Wait for a check that looks only at the objects that a reference covers, if one is given.
func (c *Cluster) WaitFor(reference string, limit time.Duration, check func()) {
	c.Up()
	limit = c.runner.WaitLimit(limit)
	if passed := c.RunUntil(limit, c.Poll(reference, check)); passed {
		return
	}
	before := len(c.Result.Failures)
	check()
	if len(c.Result.Failures) > before {
		c.Result.Failures[len(c.Result.Failures)-1] += fmt.Sprintf("\nwaited %v%s%s", limit, c.describeWaiting(), c.whyWaiting(reference))
		c.FailNow()
	}
}

// Poll turns assertions into a condition, whose failures do not fail the run. The condition runs the
// assertions again only after a step that could change their answer.
func (c *Cluster) Poll(reference string, check func()) func() bool {
	watched, err := tracedata.ParseRef(reference)
	matters := func(s trace.Step) bool {
		if err == nil {
			return slices.ContainsFunc(s.Changes, func(change trace.Change) bool { return watched.Matches(change.Object) })
		}
		return len(s.Changes)+len(s.Events)+len(s.Logs)+len(s.Effects) > 0 || s.Request != nil
	}
	asked := -1
	return func() bool {
		steps := c.World.Trace()
		unchanged := asked >= 0 && !slices.ContainsFunc(steps[asked:], matters)
		asked = len(steps)
		if unchanged {
			return false
		}
		c.polling, c.pollFailed = true, false
		defer func() { c.polling = false }()
		check()
		return !c.pollFailed
	}
}

func (c *Cluster) describeWaiting() string {
	const mostListed = 10
	var lines []string
	for _, step := range c.World.Waiting() {
		lines = append(lines, step.Selector().String())
	}
	if len(lines) == 0 {
		return ""
	}
	return "; these steps are waiting:\n  " + strings.Join(lines[:min(len(lines), mostListed)], "\n  ")
}
