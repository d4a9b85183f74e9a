// Package hosting gives a driver what it needs to run in a cluster: it asks who the driver is,
// makes its paths real, stands in for a missing Node service, and watches its backend.
package hosting

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Driver is a driver in one run.
type Driver struct {
	Name                         string
	Provisions                   bool
	Attaches, Resizes, Snapshots func() bool

	plain         driver.Driver
	turn          chan struct{}
	directories   *directories
	backend       *backend
	standInMounts mountList
}

// OfMock hosts a driver on a mock backend, which needs no asking and whose settings may change.
func OfMock(mock *driver.Mock, plain driver.Driver) *Driver {
	return &Driver{Name: mock.Name(), Provisions: true, Attaches: mock.Attaches, Resizes: mock.Resizes, Snapshots: mock.TakesSnapshots, plain: plain}
}

// New hosts a user's driver.
func New(w *sim.World, plain driver.Driver) (*Driver, error) {
	if plain.Controller == nil && plain.Node == nil {
		return nil, errors.New("the driver needs a Controller or a Node factory")
	}
	d := &Driver{plain: plain}
	if err := d.interview(); err != nil {
		return nil, err
	}
	if !plain.Overlap {
		d.turn = make(chan struct{}, 1)
	}
	if plain.Node != nil && !plain.NoDirectories {
		d.directories = &directories{world: w}
	}
	if plain.Backend != nil {
		d.backend = &backend{driver: d.Name, state: plain.Backend}
		// What is there from the start is nobody's doing.
		d.backend.changes()
		w.Probe(d.backend.changes)
	}
	return d, nil
}

// interviewLimit is virtual time.
const interviewLimit = time.Minute

// interview asks a short-lived copy of the driver what an administrator would read in its manual.
func (d *Driver) interview() error {
	ctx, cancel := context.WithTimeout(context.Background(), interviewLimit)
	defer cancel()
	answer := make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				answer <- fmt.Errorf("the driver panicked as it started: %v\n%s", value, debug.Stack())
			}
		}()
		answer <- d.ask(ctx)
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return errors.New("the driver did not say its name and capabilities: a factory must return its server, not run it")
	}
}

func (d *Driver) ask(ctx context.Context) error {
	var identity csi.IdentityServer
	var controller csi.ControllerServer
	var node csi.NodeServer
	if d.plain.Controller != nil {
		controller = d.plain.Controller(bystander{ctx: ctx})
		identity, _ = controller.(csi.IdentityServer)
	} else if d.plain.Identity == nil {
		node = d.plain.Node(bystander{ctx, "node-1"})
		identity, _ = node.(csi.IdentityServer)
	}
	if d.plain.Identity != nil {
		identity = d.plain.Identity(bystander{ctx: ctx})
	}
	if identity == nil {
		return errors.New("the driver needs an Identity factory, since its other servers have no GetPluginInfo")
	}
	info, err := identity.GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
	if err != nil {
		return fmt.Errorf("GetPluginInfo: %w", err)
	}
	d.Name = info.GetName()
	if d.Name == "" {
		return errors.New("GetPluginInfo gave no name")
	} else if err := (driver.MockConfig{Name: d.Name}).Validate(); err != nil {
		return fmt.Errorf("GetPluginInfo: %w", err)
	}
	plugin, err := identity.GetPluginCapabilities(ctx, &csi.GetPluginCapabilitiesRequest{})
	if err != nil {
		return fmt.Errorf("GetPluginCapabilities: %w", err)
	}
	offers := func(service csi.PluginCapability_Service_Type) bool {
		return slices.ContainsFunc(plugin.GetCapabilities(), func(c *csi.PluginCapability) bool { return c.GetService().GetType() == service })
	}
	if offers(csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS) && d.plain.Node == nil && d.plain.NodeInfo == nil {
		return fmt.Errorf("driver %s has topology but no Node service: give its NodeInfo", d.Name)
	}
	no := func() bool { return false }
	d.Attaches, d.Resizes, d.Snapshots = no, no, no
	if controller == nil {
		d.askNode(ctx, node)
		return nil
	} else if !offers(csi.PluginCapability_Service_CONTROLLER_SERVICE) {
		return fmt.Errorf("driver %s has a Controller, but GetPluginCapabilities lacks CONTROLLER_SERVICE", d.Name)
	}
	capabilities, err := controller.ControllerGetCapabilities(ctx, &csi.ControllerGetCapabilitiesRequest{})
	if err != nil {
		return fmt.Errorf("ControllerGetCapabilities: %w", err)
	}
	for _, capability := range capabilities.GetCapabilities() {
		switch capability.GetRpc().GetType() {
		case csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME:
			d.Provisions = true
		case csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME:
			d.Attaches = yes
		case csi.ControllerServiceCapability_RPC_EXPAND_VOLUME, csi.ControllerServiceCapability_RPC_MODIFY_VOLUME:
			d.Resizes = yes
		case csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT:
			d.Snapshots = yes
		}
	}
	if !d.Resizes() {
		d.askNode(ctx, node)
	}
	return nil
}

func yes() bool { return true }

// askNode finds a driver that expands volumes only on their nodes. A failure is left for the kubelet to tell.
func (d *Driver) askNode(ctx context.Context, node csi.NodeServer) {
	if d.plain.Node == nil {
		return
	} else if node == nil {
		node = d.plain.Node(bystander{ctx, "node-1"})
	}
	answer, _ := node.NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	for _, capability := range answer.GetCapabilities() {
		if capability.GetRpc().GetType() == csi.NodeServiceCapability_RPC_EXPAND_VOLUME {
			d.Resizes = yes
		}
	}
}

// bystander is the Host of the copy that is interviewed.
type bystander struct {
	ctx  context.Context
	node string
}

func (b bystander) Context() context.Context { return b.ctx }
func (b bystander) Node() string             { return b.node }
func (bystander) Pause(_, _ string) error    { return nil }
func (bystander) Report(trace.Effect)        {}

// Main is the main function of the driver's plugin on a node, or with no name of its controller.
func (d *Driver) Main(node string) func(*sim.Process) {
	hosted := d.plain
	switch {
	case node == "" && hosted.Controller == nil && hosted.Identity == nil, node != "" && hosted.Node == nil:
		at := func(host driver.Host) standIn {
			return standIn{name: d.Name, node: node, info: hosted.NodeInfo, host: host, mounts: &d.standInMounts}
		}
		substitute := driver.Driver{Identity: func(host driver.Host) csi.IdentityServer { return at(host) }, Node: hosted.Node}
		// Beside the sidecars, the driver's own Node service tells the resizer what it can do.
		if node != "" {
			substitute.Node = func(host driver.Host) csi.NodeServer { return at(host) }
		}
		return substitute.Main(node, nil)
	case node == "" && d.backend != nil:
		hosted.Interceptors = slices.Insert(slices.Clone(hosted.Interceptors), 0, d.backend.noteName)
	case node != "" && d.directories != nil:
		hosted.Interceptors = slices.Insert(slices.Clone(hosted.Interceptors), 0, d.directories.on(node))
	}
	return hosted.Main(node, d.turn)
}

// HasNode reports whether the node plugin is the driver's own.
func (d *Driver) HasNode() bool { return d.plain.Node != nil }

// CanLoseNodes reports whether the backend would understand a machine's loss.
func (d *Driver) CanLoseNodes() bool { return d.plain.LoseNode != nil || d.plain.Node == nil }

// LoseNode tells the backend of a machine's loss, and gives what it then shows to have changed.
func (d *Driver) LoseNode(node string, destroyed bool) []trace.Effect {
	if d.plain.LoseNode != nil {
		d.plain.LoseNode(node, destroyed)
	}
	return append(d.standInMounts.drop(func(mount trace.Effect) bool { return mount.Node == node }), d.Changes()...)
}

// Changes gives what has happened in the backend since it was last looked at.
func (d *Driver) Changes() []trace.Effect {
	if d.backend == nil {
		return nil
	}
	return d.backend.changes()
}

// Close lets the driver clean up, and removes its directories.
func (d *Driver) Close() (err error) {
	if d.plain.Close != nil {
		err = d.plain.Close()
	}
	if d.directories != nil {
		err = errors.Join(err, d.directories.remove())
	}
	return err
}
