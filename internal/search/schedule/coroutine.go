// Package schedule decides what happens when in an explored run, and turns a run that went
// wrong into a short script.
//
// The scenario is a [Coroutine]: it says what it wants to do or is waiting for, and takes no
// steps. In a search, [Run] takes them, with an order and faults drawn from the run's choices.
// [Shrink] then pins every step of that run in its place, and removes the pins that do not matter.
package schedule

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"time"
)

// Coroutine runs a scenario as a coroutine. It is not iter.Pull, because a scenario that fails
// leaves by Goexit, which must not end the run.
type Coroutine struct {
	scenario      func()
	resume, yield chan struct{}

	started, running, done, stopped bool
	wants                           string
	wake                            time.Duration
	panicked                        error
}

// NewCoroutine prepares a scenario. The first Poll starts it.
func NewCoroutine(scenario func()) *Coroutine {
	return &Coroutine{scenario: scenario, resume: make(chan struct{}), yield: make(chan struct{})}
}

// Running reports whether the caller is the scenario.
func (f *Coroutine) Running() bool { return f != nil && f.running }

// Wants names the action that the scenario is ready to do, if any.
func (f *Coroutine) Wants() string { return f.wants }

// Turn blocks the scenario until it may do an action.
func (f *Coroutine) Turn(action string) {
	f.wants = action
	f.pause()
}

// Await blocks the scenario until it is done waiting. If it is not, wake is the time at which to
// ask again even if nothing has happened.
func (f *Coroutine) Await(ask func() (wake time.Duration, done bool)) {
	for {
		var done bool
		f.wake, done = ask()
		if done {
			return
		}
		f.pause()
	}
}

func (f *Coroutine) pause() {
	if !f.stopped {
		f.yield <- struct{}{}
		<-f.resume
	}
	if f.stopped {
		runtime.Goexit()
	}
}

// Poll lets a waiting scenario look at the world, and go on up to its next action.
func (f *Coroutine) Poll() {
	if f.wants == "" {
		f.switchTo()
	}
}

// Grant lets the scenario do the action that it wants.
func (f *Coroutine) Grant() {
	f.wants = ""
	f.switchTo()
}

// Stop ends the scenario where it is.
func (f *Coroutine) Stop() {
	f.stopped = true
	if f.started {
		f.Grant()
	}
}

func (f *Coroutine) switchTo() {
	if f.done || f.running {
		return
	}
	f.running = true
	if f.started {
		f.resume <- struct{}{}
	} else {
		f.started = true
		go f.run()
	}
	<-f.yield
	f.running = false
	if f.panicked != nil {
		panic(f.panicked)
	}
}

func (f *Coroutine) run() {
	defer func() {
		if value := recover(); value != nil {
			f.panicked = fmt.Errorf("%v\n\n%s", value, debug.Stack())
		}
		f.done = true
		f.yield <- struct{}{}
	}()
	f.scenario()
}
