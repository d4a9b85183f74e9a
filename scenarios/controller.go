package scenarios

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/sim"
)

// stockRoles are the names that the standard cluster's processes, and the blame for findings, have taken.
var stockRoles = []string{
	sim.User, workloadsProcess, "binder", "pvc-protection", "pv-protection", "attach-detach", "node-controller", "scheduler", "kubelet",
	"driver", "provisioner", "attacher", "resizer", "snapshotter", snapshotController, "vac-protection", "backend", "kubernetes", "scenario",
}

type controller struct {
	name string
	main func(*sim.Process)
}

// Controller adds a controller of your own as a process, which starts with the cluster, or at once
// if that is up. main is called at every start, and must make its clients from config, as with
// kubernetes.NewForConfig or controller-runtime's NewManager. Its goroutines should end with ctx.
//
// If main returns an error or panics, the process dies and is started again. If it returns nil,
// what it has started runs on.
func (c *Cluster) Controller(name string, main func(ctx context.Context, config *rest.Config) error) {
	switch problems := validation.IsDNS1123Label(name); {
	case len(problems) > 0:
		c.rejectf("bad controller name %q: %s", name, problems[0])
	case slices.Contains(stockRoles, name) || c.isController(name):
		c.rejectf("the name %q is taken: give the controller another", name)
	case main == nil:
		c.rejectf("controller %s has no main function", name)
	}
	added := controller{name, func(p *sim.Process) { p.RunController(main) }}
	c.controllers = append(c.controllers, added)
	if c.started {
		c.world.Add(name, added.main)
		c.Start(name)
	}
}

func (c *Cluster) isController(process string) bool {
	return slices.ContainsFunc(c.controllers, func(each controller) bool { return each.name == process })
}

func (c *Cluster) launchControllers() {
	for _, each := range c.controllers {
		c.launch(each.name, each.main)
	}
}
