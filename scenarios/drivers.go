package scenarios

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/internal/hosting"
	"github.com/csisim/csisim/sim/trace"
)

// installedDriver is a driver with its sidecars.
type installedDriver struct {
	*hosting.Driver
	name string
	// mock is nil for a user's driver.
	mock *driver.Mock
	// bug names the mock's bug, if it has one.
	bug string
	// prefix starts the names of its processes. The first driver has none.
	prefix string
	// stockObject says that its CSIDriver is ours, and yields to one in a manifest.
	stockObject bool
}

func (d *installedDriver) controllerProcess() string      { return d.prefix + "driver" }
func (d *installedDriver) nodeProcess(node string) string { return d.prefix + "driver@" + node }

// Mock installs a mock driver with its sidecars, and gives its backend. Before the cluster
// starts, it takes the place of the default one. The first driver's processes are "driver", "provisioner" and "attacher"; those of
// a further one start with its name, as in "other.csi.io/attacher".
func (c *Cluster) Mock(config driver.MockConfig) (mock *driver.Mock) {
	c.actAs(mockWords(config), func() { mock = c.installMock(config) })
	return mock
}

// Faulty is Mock with one of the bugs of package faulty.
func (c *Cluster) Faulty(bug faulty.Bug, config driver.MockConfig) (mock *driver.Mock) {
	_, err := faulty.Named(bug.Name)
	c.must(err)
	c.actAs(slices.Insert(mockWords(config), 2, "--bug="+bug.Name), func() { mock = c.installVariant(config, bug) })
	return mock
}

func (c *Cluster) installMock(config driver.MockConfig) *driver.Mock {
	return c.installVariant(config, faulty.Bug{})
}

func (c *Cluster) installVariant(config driver.MockConfig, bug faulty.Bug) *driver.Mock {
	c.must(config.Validate())
	mock := driver.NewMock(config)
	mock.Observe(c.noteEffects)
	c.install(&installedDriver{Driver: hosting.OfMock(mock, bug.DriverOf(mock)), mock: mock, bug: bug.Name})
	return mock
}

// Install installs a driver of your own with its sidecars, as Mock does. Make its backend anew
// for each run, inside the scenario.
func (c *Cluster) Install(d driver.Driver) {
	hosted, err := hosting.New(c.world, d)
	c.must(err)
	c.closers = append(c.closers, hosted.Close)
	if !hosted.HasNode() {
		c.notSimulated("the Node service of " + hosted.Name + " (Driver.Node is nil)")
	}
	c.actAs([]string{"driver", hosted.Name}, func() { c.install(&installedDriver{Driver: hosted}) })
}

func (c *Cluster) install(d *installedDriver) {
	if len(c.drivers) > 0 {
		c.endpoint.checkNoMock(c)
	}
	d.name = d.Name
	if c.driverNamed(d.name) != nil {
		c.rejectf("driver %s is already installed", d.name)
	}
	if len(c.drivers) > 0 {
		d.prefix = d.name + "/"
	}
	c.deploySidecars(d)
	c.drivers = append(c.drivers, d)
	if c.started {
		c.world.Setup(func() {
			c.launchPlugins(d)
			c.launchDeployments(d)
		})
	}
}

// ChangeBackend calls a function that changes a driver's storage behind its back, as an
// administrator might. The driver is not blamed for what its Backend then shows.
func (c *Cluster) ChangeBackend(change func()) {
	c.up()
	change()
	for _, d := range c.drivers {
		c.noteEffects(d.Changes()...)
	}
}

// backendHorizon is the virtual time that a backend gets for its own work once the cluster has come to rest.
const backendHorizon = time.Hour

// awaitBackends lets the backends of users' drivers finish, and reports whether they changed. It must be the last
// thing that a run does. A mock needs none of it, since Settle waits for its work, and a driver on a socket has no
// backend that can be seen.
func (c *Cluster) awaitBackends() (changed bool) {
	if c.endpoint != nil || !slices.ContainsFunc(c.drivers, func(d *installedDriver) bool { return d.mock == nil }) {
		return false
	}
	return c.world.AwaitBackends(backendHorizon)
}

func (c *Cluster) driverNamed(name string) *installedDriver {
	if at := slices.IndexFunc(c.drivers, func(d *installedDriver) bool { return d.name == name }); at >= 0 {
		return c.drivers[at]
	}
	return nil
}

func (c *Cluster) launchPlugins(d *installedDriver) {
	c.registerDriver(d)
	for index := range c.podsOf(d) {
		c.launch(replicaName(d.controllerProcess(), index), d.Main(""))
	}
	for _, node := range c.nodes {
		c.launch(d.nodeProcess(node), d.Main(node))
	}
}

// registerDriver creates the CSIDriver that a driver's installation would, unless there is one.
func (c *Cluster) registerDriver(d *installedDriver) {
	object := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: d.name}, Spec: storagev1.CSIDriverSpec{
		AttachRequired:       new(d.Attaches()),
		StorageCapacity:      new(c.publishesCapacity(d)),
		PodInfoOnMount:       new(true),
		VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral},
	}}
	_, err := c.world.Client().StorageV1().CSIDrivers().Create(context.Background(), object, metav1.CreateOptions{})
	d.stockObject = err == nil
	if !apierrors.IsAlreadyExists(err) {
		c.must(err)
	}
}

// makeWayFor removes a stock CSIDriver that a manifest is about to replace, since most of
// its fields cannot be changed.
func (c *Cluster) makeWayFor(object runtime.Object) {
	c.endpoint.makeWayFor(c, object)
	wanted, ok := object.(*storagev1.CSIDriver)
	if !ok {
		return
	}
	if d := c.driverNamed(wanted.Name); d != nil && d.stockObject {
		d.stockObject = false
		c.world.Setup(func() {
			_ = c.world.Client().StorageV1().CSIDrivers().Delete(context.Background(), d.name, metav1.DeleteOptions{})
		})
	}
}

// noteEffects records what the scenario does to a backend. Within an action, that action's step
// or note tells of it.
func (c *Cluster) noteEffects(effects ...trace.Effect) {
	// A static volume's disk is added while its step is being recorded.
	c.world.Report(effects...)
	if !c.acting && len(effects) > 0 && (effects[0].Op != trace.Created || effects[0].Name != "") {
		c.world.Note("backend", "changed from outside")
	}
}

// addStaticVolume gives a mock the disk that a user's PersistentVolume points to.
func (c *Cluster) addStaticVolume(object runtime.Object) {
	volume, ok := object.(*corev1.PersistentVolume)
	if !ok || volume.Spec.CSI == nil {
		return
	}
	if d := c.driverNamed(volume.Spec.CSI.Driver); d != nil && d.mock != nil {
		size := volume.Spec.Capacity.Storage().DeepCopy()
		// An error means that the disk is there already.
		_ = d.mock.AddVolume(driver.Volume{ID: volume.Spec.CSI.VolumeHandle, Bytes: size.Value()})
	}
}
