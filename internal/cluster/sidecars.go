package cluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim"
)

const maxReplicas = 3

// deployment is a component as one cluster runs it.
type deployment struct {
	*controllers.Component
	// driver is nil unless the component is a driver's sidecar.
	driver   *Driver
	flags    []string
	replicas int
}

// deploy adds the sidecars of a driver, or with nil the cluster's own components.
func (c *Cluster) deploy(d *Driver) {
	for _, component := range controllers.Components {
		ofCluster := component.Deployed == nil
		if d == nil && ofCluster || d != nil && !ofCluster && component.Deployed(d.Driver) {
			c.deployments = append(c.deployments, &deployment{Component: component, driver: d, replicas: 1})
		}
	}
}

// process names the first replica.
func (p *deployment) process() names.Process {
	if p.driver == nil {
		return names.Process{Role: p.Role}
	}
	return p.driver.process(p.Role)
}

// replica gives the name and main function of one replica. Each talks to the driver in its own pod.
func (c *Cluster) replica(p *deployment, index int) (string, func(*sim.Process)) {
	peer, flags := "", p.flags
	if p.driver != nil {
		peer = p.driver.process(names.Driver).WithReplica(index).String()
	}
	if p.replicas > 1 {
		flags = append([]string{"--leader-election"}, flags...)
	}
	program, err := p.New(peer, flags...)
	c.Must(err)
	return p.process().WithReplica(index).String(), program.Main
}

// launchDeployments launches the sidecars of a driver, or with nil the cluster's own components.
func (c *Cluster) launchDeployments(d *Driver) {
	for _, p := range c.deployments {
		if p.driver != d {
			continue
		}
		hasWork := func() bool {
			return p.Needed == nil || c.needed[p.Component] && (p.Supported == nil || p.Supported(d.Driver))
		}
		for index := range p.replicas {
			name, main := c.replica(p, index)
			c.launchWhen(hasWork, name, main)
		}
	}
}

// podsOf is how many copies of a driver's controller plugin its sidecars need.
func (c *Cluster) podsOf(d *Driver) int {
	pods := 1
	for _, p := range c.deployments {
		if p.driver == d {
			pods = max(pods, p.replicas)
		}
	}
	return pods
}

// Replicated reports whether a process takes part in a leader election.
func (c *Cluster) Replicated(process string) bool {
	return slices.ContainsFunc(c.deployments, func(p *deployment) bool {
		return p.replicas > 1 && p.process() == names.ParseProcess(process).WithReplica(0)
	})
}

func (c *Cluster) sidecarNamed(name string) *deployment {
	if len(c.drivers) == 0 {
		c.installMock(driver.MockConfig{}, faulty.Bug{})
	}
	var known []string
	for _, p := range c.deployments {
		if !p.Role.IsSidecar() {
			continue
		}
		if p.process().String() == name {
			return p
		}
		known = append(known, p.process().String())
	}
	c.Rejectf("no sidecar %q%s", name, suggest.DidYouMean(name, known))
	return nil
}

// Sidecar sets the flags of a sidecar or of the snapshot controller. The replicas that are running restart.
func (c *Cluster) Sidecar(process string, flags ...string) {
	c.actAs(append([]string{"sidecar", process}, flags...), func() {
		p := c.sidecarNamed(process)
		program, err := p.New("", flags...)
		c.Must(err)
		if len(program.Ignored) > 0 {
			c.NoteUnsimulated(process + " " + strings.Join(program.Ignored, " "))
		}
		p.flags = flags
		if !c.started {
			return
		}
		c.updateStorageCapacity(p.driver)
		for index := range p.replicas {
			name, main := c.replica(p, index)
			c.World.Add(name, main)
			if crashed := c.World.Crash(name); crashed {
				c.World.Start(name)
			}
		}
	})
}

// Replicas runs a sidecar or the snapshot controller in several pods, which elect a leader on a Lease.
func (c *Cluster) Replicas(process string, count int) {
	c.actAs([]string{"replicas", process, strconv.Itoa(count)}, func() {
		if c.started {
			c.Rejectf("replicas must be set before the cluster starts")
		}
		if count < 1 || count > maxReplicas {
			c.Rejectf("there can be 1 to %d replicas, not %d", maxReplicas, count)
		}
		c.sidecarNamed(process).replicas = count
	})
}

// publishesCapacity reports whether a driver's provisioner has --enable-capacity.
func (c *Cluster) publishesCapacity(d *Driver) bool {
	return slices.ContainsFunc(c.deployments, func(p *deployment) bool {
		return p.driver == d && slices.ContainsFunc(p.flags, func(flag string) bool {
			name, value, hasValue := strings.Cut(strings.TrimLeft(flag, "-"), "=")
			on, _ := strconv.ParseBool(value)
			return name == "enable-capacity" && (on || !hasValue)
		})
	})
}

// updateStorageCapacity keeps a CSIDriver that csisim made in step with the provisioner's flags.
func (c *Cluster) updateStorageCapacity(d *Driver) {
	if d == nil || !d.hasDefaultObject {
		return
	}
	client, publishes := c.World.Client().StorageV1().CSIDrivers(), c.publishesCapacity(d)
	object, err := client.Get(context.Background(), d.Name, metav1.GetOptions{})
	if err != nil || *object.Spec.StorageCapacity == publishes {
		return
	}
	c.World.Setup(func() {
		patch := fmt.Appendf(nil, `{"spec":{"storageCapacity":%t}}`, publishes)
		_, err := client.Patch(context.Background(), d.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		c.Must(err)
	})
}
