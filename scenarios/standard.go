package scenarios

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/csisim/csisim/controllers/binder"
	"github.com/csisim/csisim/controllers/kubelet"
	"github.com/csisim/csisim/controllers/protection"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

var defaultNodes = []string{"node-1", "node-2"}

// Nodes names the nodes that the cluster starts with.
func (c *Cluster) Nodes(names ...string) {
	if c.started {
		c.rejectf("the cluster has already started: name its nodes first")
	}
	for i, name := range names {
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			c.rejectf("bad node name %q: %s", name, problems[0])
		}
		if slices.Contains(names[:i], name) {
			c.rejectf("node %q is named twice", name)
		}
	}
	c.nodes = slices.Clone(names)
}

// up starts the standard cluster, once.
func (c *Cluster) up() *sim.World {
	if c.started {
		return c.world
	}
	if len(c.drivers) == 0 {
		c.Mock(driver.MockConfig{})
	}
	c.started = true
	c.world.Setup(func() {
		c.launch("binder", binder.Run)
		c.launch("pvc-protection", protection.RunClaims)
		c.launch("pv-protection", protection.RunVolumes)
		for _, d := range c.drivers {
			c.launchDriver(d)
		}
		for _, node := range c.nodes {
			var plugins []string
			for _, d := range c.drivers {
				plugins = append(plugins, d.nodeProcess(node))
			}
			c.launch("kubelet@"+node, func(p *sim.Process) { kubelet.Run(p, node, plugins) })
		}
		c.world.Settle()
	})
	return c.world
}

// observe sees every step, for what the cluster does on its own account.
func (c *Cluster) observe(step *trace.Step) {
	for _, change := range step.Changes {
		if step.Process == sim.User && change.Before == nil {
			c.addStaticVolume(change.After)
			if c.adoptProvisioners {
				c.unadopted = append(c.unadopted, change.After)
			}
		}
	}
}

func (c *Cluster) launch(name string, main func(*sim.Process)) {
	c.world.Add(name, main)
	c.world.Start(name)
}

// finish ends a run fairly: holds and faults stop, crashed processes start, and retries
// get their turn.
func (c *Cluster) finish() {
	w := c.up()
	c.checkRulesFired()
	down := slices.DeleteFunc(w.Processes(), w.Running)
	if w.ReleaseAll() || len(down) > 0 {
		c.Say("The scenario is over: holds and faults stop, and crashed processes start.")
	}
	for _, name := range down {
		w.Start(name)
	}
	w.Settle()
}
