package cluster

import (
	"slices"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Some processes start only when an object gives them work, which keeps plain runs short.

// lazyProcess is a process that has never been started.
type lazyProcess struct {
	name    string
	hasWork func() bool
}

// launchWhen starts a process as soon as it has work.
func (c *Cluster) launchWhen(hasWork func() bool, name string, main func(*sim.Process)) {
	if hasWork() {
		c.launch(name, main)
		return
	}
	c.World.Add(name, main)
	c.lazy = append(c.lazy, lazyProcess{name, hasWork})
}

// noteWork remembers the components to which a write gives work.
func (c *Cluster) noteWork(change trace.Change) {
	for _, component := range controllers.Components {
		if component.Needed != nil && !c.needed[component] && component.Needed(change) {
			c.needed[component] = true
		}
	}
}

func (c *Cluster) startProcessesWithWork() {
	stillWaiting := c.lazy[:0]
	for _, process := range c.lazy {
		if process.hasWork() {
			c.World.StartSoon(process.name)
		} else {
			stillWaiting = append(stillWaiting, process)
		}
	}
	c.lazy = stillWaiting
}

func (c *Cluster) isWaitingForWork(process string) bool {
	return slices.ContainsFunc(c.lazy, func(p lazyProcess) bool { return p.name == process })
}

func (c *Cluster) stopWaitingForWork(process string) {
	c.lazy = slices.DeleteFunc(c.lazy, func(p lazyProcess) bool { return p.name == process })
}

// startNow starts a process that has had no work yet, because a scenario names it. It reports whether it did.
func (c *Cluster) startNow(process string) bool {
	starting := slices.ContainsFunc(c.World.Waiting(), func(s trace.Step) bool { return s.Kind == trace.Start && s.Process == process })
	if !starting && !c.isWaitingForWork(process) {
		return false
	}
	c.stopWaitingForWork(process)
	if taken := c.World.Take(tracedata.Selector{Process: process, Verb: "start"}, 0); taken {
		return true
	}
	return c.World.Start(process)
}
