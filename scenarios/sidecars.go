package scenarios

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim"
)

const (
	snapshotController = "snapshot-controller"
	maxReplicas        = 3
)

// deployment is upstream's code as a cluster runs it: a sidecar, or the snapshot controller.
type deployment struct {
	name string
	// driver is nil for the snapshot controller.
	driver *installedDriver
	build  func(driver string, arguments ...string) (func(*sim.Process), error)
	// wanted is nil for one that runs from the start.
	wanted   func() bool
	flags    []string
	replicas int
}

func (c *Cluster) deploySnapshotController() {
	build := func(_ string, arguments ...string) (func(*sim.Process), error) {
		return controllers.SnapshotController(arguments...)
	}
	c.deployments = append(c.deployments, &deployment{name: snapshotController, build: build, wanted: func() bool { return c.needs.Snapshots }})
}

func (c *Cluster) deploySidecars(d *installedDriver) {
	deploy := func(name string, build func(string, ...string) (func(*sim.Process), error), wanted func() bool) {
		c.deployments = append(c.deployments, &deployment{name: d.prefix + name, driver: d, build: build, wanted: wanted})
	}
	if d.Provisions {
		deploy("provisioner", controllers.Provisioner, nil)
	}
	deploy("attacher", controllers.Attacher, nil)
	deploy("resizer", controllers.Resizer, func() bool { return c.needs.Resizer && d.Resizes() })
	deploy("snapshotter", controllers.Snapshotter, func() bool { return c.needs.Snapshots && d.Snapshots() })
}

// replicaName is that of a process in the pod with this index.
func replicaName(name string, index int) string {
	if index == 0 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, index+1)
}

// replica gives the name and main function of one replica. Each talks to the driver in its own pod.
func (p *deployment) replica(index int) (string, func(*sim.Process), error) {
	peer, flags := "", p.flags
	if p.driver != nil {
		peer = replicaName(p.driver.controllerProcess(), index)
	}
	if p.replicas > 1 {
		flags = append([]string{"--leader-election"}, flags...)
	}
	main, err := p.build(peer, flags...)
	return replicaName(p.name, index), main, err
}

// launchDeployments launches those of a driver, or with nil the cluster's own.
func (c *Cluster) launchDeployments(d *installedDriver) {
	for _, p := range c.deployments {
		for index := 0; p.driver == d && index < max(p.replicas, 1); index++ {
			name, main, err := p.replica(index)
			c.must(err)
			c.launchWhen(p.wanted, name, main)
		}
	}
}

// podsOf is how many copies of a driver's controller plugin its sidecars need.
func (c *Cluster) podsOf(d *installedDriver) int {
	pods := 1
	for _, p := range c.deployments {
		if p.driver == d {
			pods = max(pods, p.replicas)
		}
	}
	return pods
}

// replicated reports whether a process has a standby, or is one.
func (c *Cluster) replicated(process string) bool {
	return slices.ContainsFunc(c.deployments, func(p *deployment) bool {
		return p.replicas > 1 && p.name == strings.TrimRight(process, "-23")
	})
}

func (c *Cluster) deploymentNamed(name string) *deployment {
	if len(c.drivers) == 0 {
		c.installMock(driver.MockConfig{})
	}
	var names []string
	for _, p := range c.deployments {
		names = append(names, p.name)
		if p.name == name {
			return p
		}
	}
	c.rejectf("no sidecar %q%s", name, suggest.DidYouMean(name, names))
	return nil
}

// Sidecar sets the flags of a sidecar or of the snapshot controller, spelled as in its Deployment.
// The replicas that are running restart.
func (c *Cluster) Sidecar(process string, flags ...string) {
	c.actAs(append([]string{"sidecar", process}, flags...), func() {
		p := c.deploymentNamed(process)
		ignored, err := controllers.IgnoredFlags(path.Base(p.name), flags...)
		c.must(err)
		if len(ignored) > 0 {
			c.notSimulated(p.name + " " + strings.Join(ignored, " "))
		}
		p.flags = flags
		if !c.started {
			return
		}
		c.announceCapacity(p)
		for index := range max(p.replicas, 1) {
			name, main, err := p.replica(index)
			c.must(err)
			c.world.Add(name, main)
			if c.world.Crash(name) {
				c.world.Start(name)
			}
		}
	})
}

// Replicas runs a sidecar or the snapshot controller in several pods, which elect a leader on a
// Lease. The processes of the second pod are "provisioner-2" and "driver-2". It must come before
// the cluster starts.
func (c *Cluster) Replicas(process string, count int) {
	c.actAs([]string{"replicas", process, strconv.Itoa(count)}, func() {
		if c.started {
			c.rejectf("replicas must be set before the cluster starts")
		} else if count < 1 || count > maxReplicas {
			c.rejectf("there can be 1 to %d replicas, not %d", maxReplicas, count)
		}
		c.deploymentNamed(process).replicas = count
	})
}

// publishesCapacity reports whether a driver's provisioner has --enable-capacity.
func (c *Cluster) publishesCapacity(d *installedDriver) bool {
	return slices.ContainsFunc(c.deployments, func(p *deployment) bool {
		return p.driver == d && slices.ContainsFunc(p.flags, func(flag string) bool {
			name, value, valued := strings.Cut(strings.TrimLeft(flag, "-"), "=")
			on, _ := strconv.ParseBool(value)
			return name == "enable-capacity" && (on || !valued)
		})
	})
}

// announceCapacity keeps a stock CSIDriver in step with its provisioner's flags.
func (c *Cluster) announceCapacity(p *deployment) {
	if p.driver == nil || !p.driver.stockObject {
		return
	}
	drivers, publishes := c.world.Client().StorageV1().CSIDrivers(), c.publishesCapacity(p.driver)
	if stock, err := drivers.Get(context.Background(), p.driver.name, metav1.GetOptions{}); err == nil && *stock.Spec.StorageCapacity != publishes {
		c.world.Setup(func() {
			patch := fmt.Appendf(nil, `{"spec":{"storageCapacity":%t}}`, publishes)
			_, err := drivers.Patch(context.Background(), p.driver.name, types.MergePatchType, patch, metav1.PatchOptions{})
			c.must(err)
		})
	}
}
