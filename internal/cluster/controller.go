package cluster

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim"
)

type controller struct {
	name string
	main func(*sim.Process)
}

// Controller adds a user's controller as a process, which starts with the cluster, or at once if that is up.
func (c *Cluster) Controller(name string, main func(ctx context.Context, config *rest.Config) error) {
	switch problems := validation.IsDNS1123Label(name); {
	case len(problems) > 0:
		c.Rejectf("bad controller name %q: %s", name, problems[0])
	case names.Role(name).IsReserved() || c.IsController(name):
		c.Rejectf("the name %q is taken: give the controller another", name)
	case main == nil:
		c.Rejectf("controller %s has no main function", name)
	}
	added := controller{name, func(p *sim.Process) { p.RunController(main) }}
	c.controllers = append(c.controllers, added)
	if c.started {
		c.World.Add(name, added.main)
		c.Start(name)
	}
}

// IsController reports whether a process is one of the user's controllers.
func (c *Cluster) IsController(process string) bool {
	return slices.ContainsFunc(c.controllers, func(each controller) bool { return each.name == process })
}

func (c *Cluster) launchControllers() {
	for _, each := range c.controllers {
		c.launch(each.name, each.main)
	}
}

// HasControllers reports whether the user has added a controller.
func (c *Cluster) HasControllers() bool { return len(c.controllers) > 0 }

// UserParts names the drivers and controllers that a script cannot set up.
func (c *Cluster) UserParts() (parts []string) {
	for _, d := range c.drivers {
		if d.Mock == nil {
			parts = append(parts, "driver "+d.Name)
		}
	}
	for _, controller := range c.controllers {
		parts = append(parts, "controller "+controller.name)
	}
	return parts
}
