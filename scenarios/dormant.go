package scenarios

import (
	"slices"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Some processes start only when an object needs them, which keeps plain runs short.

// sleeper is a process that has never been started.
type sleeper struct {
	name   string
	wanted func() bool
}

// launchWhen launches a process once it is wanted. Nil means always.
func (c *Cluster) launchWhen(wanted func() bool, name string, main func(*sim.Process)) {
	if wanted == nil || wanted() {
		c.launch(name, main)
		return
	}
	c.world.Add(name, main)
	c.sleepers = append(c.sleepers, sleeper{name, wanted})
}

func (c *Cluster) startWanted() {
	c.sleepers = slices.DeleteFunc(c.sleepers, func(s sleeper) bool {
		wanted := s.wanted()
		if wanted {
			c.world.StartSoon(s.name)
		}
		return wanted
	})
}

func (c *Cluster) dormant(process string) bool {
	return slices.ContainsFunc(c.sleepers, func(s sleeper) bool { return s.name == process })
}

// wake starts a dormant process that a scenario names, and reports whether it did.
func (c *Cluster) wake(process string) bool {
	starting := slices.ContainsFunc(c.world.Waiting(), func(s trace.Step) bool { return s.Kind == trace.Start && s.Process == process })
	if !starting && !c.dormant(process) {
		return false
	}
	c.sleepers = slices.DeleteFunc(c.sleepers, func(s sleeper) bool { return s.name == process })
	return c.world.Take(trace.Selector{Process: process, Verb: "start"}) || c.world.Start(process)
}
