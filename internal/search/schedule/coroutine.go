package schedule

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"time"
)

// Coroutine runs a scenario on a goroutine of its own, in strict alternation with the code that takes the steps. It
// does not use iter.Pull, because a scenario that fails calls runtime.Goexit, which must not end the run.
type Coroutine struct {
	scenario      func()
	resume, yield chan struct{}

	started, running, done, stopped bool
	// wants names the action that the scenario is waiting to do.
	wants string
	// wake is the virtual time at which a waiting scenario must be polled, even if no step is taken before then.
	wake time.Duration
	// disturbed is true while some fault of the search has yet to end.
	disturbed bool
	// panicked carries a panic of the scenario over to the goroutine that resumed it.
	panicked error
}

// NewCoroutine prepares a scenario. The first Poll starts it.
func NewCoroutine(scenario func()) *Coroutine {
	return &Coroutine{scenario: scenario, resume: make(chan struct{}), yield: make(chan struct{})}
}

// Running reports whether the caller is the scenario.
func (c *Coroutine) Running() bool { return c != nil && c.running }

// Wants names the action that the scenario is ready to do, if any.
func (c *Coroutine) Wants() string { return c.wants }

// Disturbed reports whether a fault of the search has yet to end, so that the cluster is not at rest.
func (c *Coroutine) Disturbed() bool { return c.disturbed }

// Turn blocks the scenario until it may do an action.
func (c *Coroutine) Turn(action string) {
	c.wants = action
	c.pause()
}

// Await blocks the scenario until ask reports done. Ask is called at each Poll. While it is not done, it returns the
// latest virtual time at which it must be called again.
func (c *Coroutine) Await(ask func() (wake time.Duration, done bool)) {
	for {
		var done bool
		c.wake, done = ask()
		if done {
			return
		}
		c.pause()
	}
}

// pause hands control back to the caller of switchTo, and ends the goroutine if the scenario has been stopped.
func (c *Coroutine) pause() {
	if !c.stopped {
		c.yield <- struct{}{}
		<-c.resume
	}
	if c.stopped {
		runtime.Goexit()
	}
}

// Poll lets a waiting scenario check its condition, and run on to its next action if the wait is over.
func (c *Coroutine) Poll() {
	if c.wants == "" {
		c.switchTo()
	}
}

// Grant lets the scenario do the action that it wants.
func (c *Coroutine) Grant() {
	c.wants = ""
	c.switchTo()
}

// Stop ends the scenario where it is.
func (c *Coroutine) Stop() {
	c.stopped = true
	if c.started {
		c.Grant()
	}
}

// switchTo runs the scenario until it pauses or ends.
func (c *Coroutine) switchTo() {
	if c.done || c.running {
		return
	}
	c.running = true
	if c.started {
		c.resume <- struct{}{}
	} else {
		c.started = true
		go c.run()
	}
	<-c.yield
	c.running = false
	if c.panicked != nil {
		panic(c.panicked)
	}
}

func (c *Coroutine) run() {
	defer func() {
		if value := recover(); value != nil {
			c.panicked = fmt.Errorf("%v\n\n%s", value, debug.Stack())
		}
		c.done = true
		c.yield <- struct{}{}
	}()
	c.scenario()
}
