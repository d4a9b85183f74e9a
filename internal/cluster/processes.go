package cluster

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/internal/tracedata"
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

// CrashPod is Crash for a node plugin whose whole pod goes. The kubelet deregisters the driver until Start.
func (c *Cluster) CrashPod(process string) {
	c.CheckProcess(process)
	plugin := names.ParseProcess(process)
	if !plugin.IsNodePlugin() {
		c.Invalidf("--pod is for a node plugin, such as driver@%s, and %s is not one", c.nodes[0], process)
	}
	c.actAs([]string{"crash", process, "--pod"}, func() {
		if !c.World.Running(process) {
			c.Rejectf("%s is not running", process)
		}
		c.machines[plugin.Node].StopRegistrar(process)
		c.World.Crash(process)
	})
}

// Start starts a process that has crashed.
func (c *Cluster) Start(process string) {
	c.CheckProcess(process)
	c.actAs([]string{"start", process}, func() { c.start(process) })
}

// StartStale is Start for a process whose informers first list the store as it was some writes ago.
func (c *Cluster) StartStale(process string, writes int) {
	c.CheckProcess(process)
	switch {
	case writes < 0:
		c.Invalidf("a list cannot be stale by %d writes", writes)
	case names.RoleOf(process) == names.Driver:
		c.Invalidf("%s lists nothing, so it cannot start on a stale list", process)
	}
	c.actAs([]string{"start", process, "--stale-by", strconv.Itoa(writes)}, func() {
		c.checkMachineOn(process)
		c.stopWaitingForWork(process)
		if started := c.World.StartStale(process, writes); !started {
			c.Rejectf("%s is already running", process)
		}
	})
}

func (c *Cluster) checkMachineOn(process string) {
	if node := names.ParseProcess(process).Node; node != "" && c.machines[node].off {
		c.Rejectf("%s cannot start while its machine is stopped: start node %s", process, node)
	}
}

func (c *Cluster) start(process string) {
	c.checkMachineOn(process)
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

// FreezeWorkers keeps a process's work queues from handing out keys, until Thaw.
func (c *Cluster) FreezeWorkers(process string) {
	c.CheckProcess(process)
	if c.IsController(process) {
		c.Invalidf("the workers of %s cannot be frozen, because its work queues are client-go's own: freeze its handlers", process)
	}
	c.freezePart(process, tracedata.Workers, c.World.FreezeWorkers)
}

// FreezeHandlers keeps a process's informers from notifying their handlers, until Thaw.
func (c *Cluster) FreezeHandlers(process string) {
	c.CheckProcess(process)
	c.freezePart(process, tracedata.Handlers, func(process string) bool {
		w := c.World
		unfrozen := w.Running(process) && !w.Frozen(process) && !w.PartlyFrozen(process)
		if c.IsController(process) && unfrozen && !w.CanFreezeHandlers(process) {
			c.Rejectf("the handlers of %s cannot be frozen, because it has made no informer with sim.NewInformer", process)
		}
		return w.FreezeHandlers(process)
	})
}

func (c *Cluster) freezePart(process, part string, freeze func(process string) bool) {
	if names.RoleOf(process) == names.Driver {
		c.Invalidf("%s has no %s to freeze: hold its calls or its pause points", process, part)
	}
	c.actAs([]string{"freeze", process, "--" + part}, func() {
		c.startNow(process)
		if frozen := freeze(process); !frozen {
			c.Rejectf("%s is down or already frozen", process)
		}
	})
}

// Thaw lets a frozen process, or its frozen workers or handlers, go on.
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
