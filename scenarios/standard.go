package scenarios

import (
	"slices"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

const workloadsProcess = "workloads"

// up starts the standard cluster, once.
func (c *Cluster) up() *sim.World {
	if c.started {
		return c.world
	}
	settle := func() { c.world.Settle() }
	if c.dump != nil {
		c.buildAroundDump()
		// What the controllers do to a dump is part of the story.
		settle = func() {}
	}
	if len(c.drivers) == 0 {
		c.installMock(driver.MockConfig{})
	}
	c.started = true
	c.world.Setup(func() {
		// Nodes register first, so that the others list them once and need not hear each change.
		for _, d := range c.drivers {
			c.launchPlugins(d)
		}
		for _, node := range c.nodes {
			c.launchKubelet(node)
		}
		settle()
		c.launch("node-controller", controllers.NodeLifecycle(c.silent))
		settle()
		c.launch("binder", controllers.Binder)
		c.launch("pvc-protection", controllers.ClaimProtection)
		c.launch("pv-protection", controllers.VolumeProtection)
		c.launch("attach-detach", controllers.AttachDetach)
		c.launch("scheduler", controllers.Scheduler)
		c.launchWhen(func() bool { return c.needs.Workloads }, workloadsProcess, controllers.Workloads)
		c.launchWhen(func() bool { return c.needs.AttributesClassProtection }, "vac-protection", controllers.AttributesClassProtection)
		c.launchDeployments(nil)
		for _, d := range c.drivers {
			c.launchDeployments(d)
		}
		c.launchControllers()
		settle()
		c.endpoint.start(c)
	})
	return c.world
}

func (c *Cluster) launch(name string, main func(*sim.Process)) {
	c.world.Add(name, main)
	c.world.Start(name)
}

// observe sees every step, for what the cluster does on its own account.
func (c *Cluster) observe(step *trace.Step) {
	for _, change := range step.Changes {
		c.needs.Note(change)
		if step.Process == sim.User || c.isController(step.Process) {
			c.noteUnsimulated(change.After)
		}
		if step.Process == sim.User && change.Before == nil {
			c.addStaticVolume(change.After)
			c.addStaticSnapshot(change.After)
			if c.adoptProvisioners {
				c.unadopted = append(c.unadopted, change.After)
			}
		}
	}
	c.startWanted()
	c.endpoint.stopOnTrouble(c)
	c.checkAlways(step)
	if c.overlaid && !c.acting {
		c.resume(c.follower.Poll)
	}
}

func (c *Cluster) finish() {
	if !c.still() {
		c.comeToRest()
	}
	c.audit()
}

// comeToRest ends a run fairly: holds and faults stop, whatever is down starts, and retries
// get their turn.
func (c *Cluster) comeToRest() {
	w := c.up()
	c.checkRulesFired()
	c.record.End = len(w.Trace())
	down := slices.DeleteFunc(w.Processes(), func(name string) bool { return w.Running(name) && !w.Frozen(name) || c.dormant(name) })
	if w.ReleaseAll() || len(down) > 0 {
		c.Say("The scenario is over: holds and faults stop, and whatever is down starts.")
	}
	for _, node := range c.nodes {
		if c.machines[node].off {
			c.powerOn(node)
		}
	}
	for _, name := range down {
		w.Thaw(name)
		w.Start(name)
	}
	w.Settle()
}
