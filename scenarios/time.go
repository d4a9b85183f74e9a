package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// waitLimit is how much virtual time a wait allows unless told otherwise.
const waitLimit = 30 * time.Minute

// Step takes the next step that is not held, and reports whether there was one.
func (c *Cluster) Step() bool {
	if c.follower.Running() {
		return c.awaitStep()
	}
	return c.up().Step()
}

// Take takes the oldest waiting step that the selector picks, even if it is held. That is
// how held steps are let through one at a time.
func (c *Cluster) Take(step string) {
	selector, take := c.selector(step), c.world.Take
	if c.follower.Running() {
		take = c.awaitTaken
	}
	if !take(selector) {
		c.fatalf("no step %q is waiting%s", selector, c.describeWaiting())
	}
}

// Until runs up to and including the next step that the selector picks.
func (c *Cluster) Until(step string) {
	selector := c.selector(step)
	next := len(c.world.Trace())
	if c.follower.Running() {
		// The step may have slipped in between the scenario's last few actions.
		next = c.lastWait
	}
	if !c.until(waitLimit, func() bool {
		steps := c.world.Trace()
		for ; next < len(steps); next++ {
			if !steps[next].Setup && selector.Matches(&steps[next]) {
				return true
			}
		}
		return false
	}) {
		c.fatalf("no step %q in %v%s%s", selector, waitLimit, c.describeWaiting(), c.whyWaiting(""))
	}
}

// Advance moves the clock by d, taking steps as they come.
func (c *Cluster) Advance(d time.Duration) {
	if d < 0 {
		c.rejectf("the clock cannot go back by %v", -d)
	}
	c.checkAdvance(d)
	c.up().Note("advance", d.String())
	c.until(d, func() bool { return false })
}

// Settle runs until only held steps, resyncs and retries that fail the same way remain, for
// at most 30 virtual minutes. It never lets a held call time out; Advance does that. It
// gives a line for each call that is still being retried.
func (c *Cluster) Settle() (retrying []string) {
	if c.follower.Running() {
		c.awaitRest(func() bool { return false })
		return nil
	}
	retrying = c.up().Settle()
	for _, call := range retrying {
		c.world.Note("settle", "still retrying: "+call)
	}
	return retrying
}

// Wait runs until check passes, as in c.Wait(time.Minute, func() { assertions.Gone(c, "pv") }).
// If it still fails after limit, that failure ends the scenario. Use assert in check, not require.
func (c *Cluster) Wait(limit time.Duration, check func()) { c.waitFor("", limit, check) }

// waitFor is Wait for a check that looks only at the objects that a reference covers, if given.
func (c *Cluster) waitFor(reference string, limit time.Duration, check func()) {
	c.up()
	if c.follower.Running() {
		limit = max(limit, exploredWait)
	}
	if c.until(limit, c.poll(reference, check)) {
		return
	}
	before := len(c.result.Failures)
	check()
	if len(c.result.Failures) > before {
		c.result.Failures[len(c.result.Failures)-1] += fmt.Sprintf("\nwaited %v%s%s", limit, c.describeWaiting(), c.whyWaiting(reference))
		c.FailNow()
	}
}

// poll turns assertions into a condition. It asks again only after a step that could change
// the answer.
func (c *Cluster) poll(reference string, check func()) func() bool {
	watched, err := trace.ParseRef(reference)
	asked := -1
	return func() bool {
		steps := c.world.Trace()
		if asked >= 0 && !slices.ContainsFunc(steps[asked:], func(s trace.Step) bool {
			if err == nil {
				return slices.ContainsFunc(s.Changes, func(change trace.Change) bool { return watched.Matches(change.Object) })
			}
			return len(s.Changes)+len(s.Events)+len(s.Logs)+len(s.Effects) > 0 || s.Request != nil
		}) {
			asked = len(steps)
			return false
		}
		asked, c.polling, c.pollFailed = len(steps), true, false
		defer func() { c.polling = false }()
		check()
		return !c.pollFailed
	}
}

func (c *Cluster) describeWaiting() string {
	var lines []string
	for _, step := range c.world.Waiting() {
		lines = append(lines, step.Selector().String())
	}
	if len(lines) == 0 {
		return ""
	}
	return "; these steps are waiting:\n  " + strings.Join(lines[:min(len(lines), 10)], "\n  ")
}
