package scenarios

import (
	"cmp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/suggest"
)

// Crash kills a process. Its memory is lost, and it stays down until Start.
func (c *Cluster) Crash(process string) {
	c.checkProcess(process)
	c.actAs([]string{"crash", process}, func() {
		c.wake(process)
		if !c.world.Crash(process) {
			c.rejectf("%s is not running", process)
		}
	})
}

// Start starts a process that has crashed.
func (c *Cluster) Start(process string) {
	c.checkProcess(process)
	c.actAs([]string{"start", process}, func() { c.start(process) })
}

func (c *Cluster) start(process string) {
	if _, node, ok := strings.Cut(process, "@"); ok && c.machines[node].off {
		c.rejectf("%s cannot start while its machine is stopped: start node %s", process, node)
	}
	if !c.wake(process) && !c.world.Start(process) {
		c.rejectf("%s is already running", process)
	}
}

// Freeze stops a process in its tracks, as SIGSTOP or a paused machine would, until Thaw. It keeps its
// memory, and the clock goes on without it. Drivers and kubelets cannot be frozen.
func (c *Cluster) Freeze(process string) {
	c.checkProcess(process)
	if !c.freezable(process) {
		c.misspeltf("%s cannot be frozen: hold its steps, or stop its node", process)
	}
	c.actAs([]string{"freeze", process}, func() {
		c.wake(process)
		if !c.world.Freeze(process) {
			c.rejectf("%s is down or already frozen", process)
		}
	})
}

// freezable leaves out the processes that others call or watch, which would go on answering.
func (c *Cluster) freezable(process string) bool {
	return !strings.Contains(process, "@") && !slices.ContainsFunc(c.drivers, func(d *installedDriver) bool {
		rest, ok := strings.CutPrefix(process, d.controllerProcess())
		return ok && strings.Trim(rest, "-0123456789") == ""
	})
}

// Thaw lets a frozen process go on from where it was.
func (c *Cluster) Thaw(process string) {
	c.checkProcess(process)
	c.actAs([]string{"thaw", process}, func() {
		if !c.world.Thaw(process) {
			c.rejectf("%s is not frozen", process)
		}
	})
}

func (c *Cluster) checkProcess(name string) {
	if all := c.up().Processes(); !slices.Contains(all, name) {
		if short, ok := strings.CutPrefix(name, c.drivers[0].name+"/"); ok {
			c.rejectf("no process %q: the first driver's processes have no prefix (did you mean %q?)", name, short)
		}
		c.rejectf("no process %q%s", name, cmp.Or(suggest.DidYouMean(name, all), "; there are "+strings.Join(all, ", ")))
	}
}
