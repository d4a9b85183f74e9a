package plane

import (
	"net"
	"os"
	"path/filepath"

	"github.com/csisim/csisim/driver"
)

// Driver is a CSI driver with the flags of its sidecars.
type Driver struct {
	driver.Driver
	// Logs is a folder inside the plane's, for provisioner.log and attacher.log at -v=5.
	Logs string
	// Flags holds further arguments for "provisioner" and "attacher".
	Flags map[string][]string
}

// StartDriver serves a driver on a unix socket and runs its sidecars until the group stops.
func (g *Group) StartDriver(sidecars Sidecars, d Driver) error {
	folder, err := os.MkdirTemp(g.plane.state, "")
	if err != nil {
		return err
	}
	socket := filepath.Join(folder, "csi.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	g.running.Go(func() { g.fail(driver.Serve(g.life, d.Driver, "", listener)) })
	for _, sidecar := range []struct{ name, started string }{
		{"provisioner", "Started provisioner controller"},
		{"attacher", "Starting CSI attacher"},
	} {
		log := filepath.Join(d.Logs, sidecar.name)
		arguments := append([]string{"--csi-address=" + socket, "--kubeconfig=" + g.plane.file("kubeconfig"), "-v=5"}, d.Flags[sidecar.name]...)
		if err := g.launch(log, filepath.Join(string(sidecars), "csi-"+sidecar.name), arguments...); err != nil {
			return err
		}
		g.expectLog(log, sidecar.started)
	}
	return nil
}
