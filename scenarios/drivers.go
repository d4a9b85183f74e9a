package scenarios

import (
	"slices"

	"github.com/csisim/csisim/controllers/attacher"
	"github.com/csisim/csisim/controllers/provisioner"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim"
)

// installedDriver is a driver with its sidecars.
type installedDriver struct {
	driver.Driver
	name string
	mock *driver.Mock
	// prefix starts the names of its processes. The first driver has none.
	prefix string
	// flags holds each sidecar's arguments.
	flags map[string][]string
}

var sidecars = []struct {
	name  string
	build func(driver string, arguments ...string) (func(*sim.Process), error)
}{
	{"provisioner", provisioner.New},
	{"attacher", attacher.New},
}

func (d *installedDriver) controllerProcess() string      { return d.prefix + "driver" }
func (d *installedDriver) nodeProcess(node string) string { return d.prefix + "driver@" + node }

// Mock installs a mock driver with its sidecars, in place of the default one, and gives its
// backend. The first driver's processes are "driver", "provisioner" and "attacher"; those of
// a further one start with its name, as in "other.csi.io/attacher".
func (c *Cluster) Mock(config driver.MockConfig) *driver.Mock {
	c.must(config.Validate())
	mock := driver.NewMock(config)
	if c.started {
		c.rejectf("the cluster has already started: install its drivers first")
	}
	if c.driverNamed(mock.Name()) != nil {
		c.rejectf("driver %s is already installed", mock.Name())
	}
	installed := &installedDriver{Driver: mock.Driver(), name: mock.Name(), mock: mock, flags: map[string][]string{}}
	if len(c.drivers) > 0 {
		installed.prefix = installed.name + "/"
	}
	c.drivers = append(c.drivers, installed)
	return mock
}

func (c *Cluster) driverNamed(name string) *installedDriver {
	if at := slices.IndexFunc(c.drivers, func(d *installedDriver) bool { return d.name == name }); at >= 0 {
		return c.drivers[at]
	}
	return nil
}

// Sidecar sets a sidecar's flags, spelled as in its Deployment. They count from its next start.
func (c *Cluster) Sidecar(process string, flags ...string) {
	if len(c.drivers) == 0 {
		c.Mock(driver.MockConfig{})
	}
	var names []string
	for _, d := range c.drivers {
		for _, sidecar := range sidecars {
			if names = append(names, d.prefix+sidecar.name); d.prefix+sidecar.name != process {
				continue
			}
			main, err := sidecar.build(d.controllerProcess(), flags...)
			c.must(err)
			if d.flags[sidecar.name] = flags; c.started {
				c.world.Add(process, main)
			}
			return
		}
	}
	c.rejectf("no sidecar %q%s", process, suggest.DidYouMean(process, names))
}

func (c *Cluster) launchDriver(d *installedDriver) {
	c.launch(d.controllerProcess(), d.Main(""))
	for _, node := range c.nodes {
		c.launch(d.nodeProcess(node), d.Main(node))
	}
	for _, sidecar := range sidecars {
		main, err := sidecar.build(d.controllerProcess(), d.flags[sidecar.name]...)
		c.must(err)
		c.launch(d.prefix+sidecar.name, main)
	}
}
