package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
)

// Crash kills a process. Its memory is lost, and it stays down until Start.
func (c *Cluster) Crash(process string) {
	c.CheckProcess(process)
	c.actAs([]string{"crash", process}, func() {
		c.startNow(process)
		if crashed := c.World.Crash(process); !crashed {
			c.Rejectf("%s is not running", process)
		}
	})
}

// Start starts a process that has crashed.
func (c *Cluster) Start(process string) {
	c.CheckProcess(process)
	c.actAs([]string{"start", process}, func() { c.start(process) })
}

func (c *Cluster) start(process string) {
	if node := names.ParseProcess(process).Node; node != "" && c.machines[node].off {
		c.Rejectf("%s cannot start while its machine is stopped: start node %s", process, node)
	}
	if started := c.startNow(process); started {
		return
	}
	if started := c.World.Start(process); !started {
		c.Rejectf("%s is already running", process)
	}
}

// Freeze stops a process, as SIGSTOP or a paused machine would, until Thaw. It keeps its
// memory, and the clock goes on without it. Drivers and kubelets cannot be frozen.
func (c *Cluster) Freeze(process string) {
	c.CheckProcess(process)
	if !freezable(process) {
		c.Invalidf("%s cannot be frozen: hold its steps, or stop its node", process)
	}
	c.actAs([]string{"freeze", process}, func() {
		c.startNow(process)
		if frozen := c.World.Freeze(process); !frozen {
			c.Rejectf("%s is down or already frozen", process)
		}
	})
}

// freezable leaves out the processes that others call or watch, which would go on answering.
func freezable(process string) bool {
	role := names.RoleOf(process)
	return role != names.Driver && role != names.Kubelet
}

// Thaw lets a frozen process go on from where it was.
func (c *Cluster) Thaw(process string) {
	c.CheckProcess(process)
	c.actAs([]string{"thaw", process}, func() {
		if thawed := c.World.Thaw(process); !thawed {
			c.Rejectf("%s is not frozen", process)
		}
	})
}

// CheckProcess rejects the name of a process that the cluster does not have.
func (c *Cluster) CheckProcess(name string) {
	if all := c.Up().Processes(); !slices.Contains(all, name) {
		if short, ok := strings.CutPrefix(name, c.drivers[0].Name+"/"); ok {
			c.Rejectf("no process %q: the first driver's processes have no prefix (did you mean %q?)", name, short)
		}
		if slices.ContainsFunc(all, func(process string) bool { return strings.HasPrefix(process, name+"@") }) {
			c.Rejectf("no process %q: each node has its own, such as \"%[1]s@%[2]s\"", name, c.nodes[0])
		}
		c.Rejectf("no process %q%s", name, cmp.Or(suggest.DidYouMean(name, all), "; there are "+strings.Join(all, ", ")))
	}
}
