package search

import (
	"strings"
	"time"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// await blocks the scenario until ask says that it is done. Until then, wake is when to ask again if nothing happens.
func (r *runner) await(ask func() (wake time.Duration, done bool)) {
	c := r.Cluster
	place := c.Place
	r.scenario.Await(func() (time.Duration, bool) {
		c.Place = place
		return ask()
	})
	r.seenSteps = len(c.World.Trace())
	c.Record.Wakes = append(c.Record.Wakes, c.World.Now())
}

// awaitRest waits until the cluster is quiet and the search's delays and outages are over, or until sooner is true.
func (r *runner) awaitRest(sooner func() bool) {
	c := r.Cluster
	settling := c.Up().Settling(c.OwnRule())
	r.await(func() (time.Duration, bool) {
		if done := sooner(); done || len(r.outages) > 0 || r.scenario.Disturbed() {
			return c.World.Now() + searchedWaitLimit, done
		}
		return settling()
	})
}

func (r *runner) Step() bool {
	if !r.scenario.Running() {
		return r.PlainRunner.Step()
	}
	w := r.Cluster.World
	before := len(w.Trace())
	taken := func() bool { return len(w.Trace()) > before }
	if len(w.Free()) > 0 {
		r.awaitRest(taken)
	}
	return taken()
}

func (r *runner) Take(selector tracedata.Selector, skip int) bool {
	if !r.scenario.Running() {
		return r.PlainRunner.Take(selector, skip)
	}
	var step *trace.Step
	taken := func() bool { return step != nil && step.N > 0 }
	own := r.Cluster.OwnRule()
	r.awaitRest(func() bool {
		if step == nil {
			step = r.Cluster.World.Unhold(selector, skip, own)
		}
		return taken()
	})
	return taken()
}

func (r *runner) Until(limit time.Duration, done func() bool) (came bool) {
	if !r.scenario.Running() {
		return r.PlainRunner.Until(limit, done)
	}
	w := r.Cluster.World
	end := w.Now() + limit
	r.await(func() (time.Duration, bool) {
		came = done()
		return end, came || w.Now() >= end
	})
	return came
}

func (r *runner) Settle() []string {
	if !r.scenario.Running() {
		return r.PlainRunner.Settle()
	}
	r.awaitRest(func() bool { return false })
	return nil
}

func (r *runner) AwaitObject(exists func() bool) (waited bool) {
	if !r.scenario.Running() {
		return false
	}
	r.awaitRest(exists)
	return true
}

// SeenSteps does not count the steps that have slipped in between the scenario's last few actions.
func (r *runner) SeenSteps() int {
	if !r.scenario.Running() {
		return r.PlainRunner.SeenSteps()
	}
	return r.seenSteps
}

func (r *runner) WaitLimit(limit time.Duration) time.Duration {
	if !r.scenario.Running() {
		return limit
	}
	return max(limit, searchedWaitLimit)
}

func (r *runner) Expect(expectation cluster.Expectation) {
	c := r.Cluster
	check := func() { expectation.Check() }
	switch {
	case !r.scenario.Running():
		r.PlainRunner.Expect(expectation)
	case expectation.About == cluster.State:
		c.Wait(searchedWaitLimit, check)
	case expectation.About == cluster.History:
		happened := expectation.Reached
		if happened == nil {
			happened = c.Poll("", check)
		}
		if came := c.RunUntil(searchedWaitLimit, happened); !came {
			c.Abandonf("in this order of steps, %s never became true", strings.Join(c.Place.Words, " "))
		}
	// A fault may well cause an error Event or one more call, so an absence is judged only in runs without one.
	case len(r.faults) == 0:
		r.PlainRunner.Expect(expectation)
	}
}
