package driver

import (
	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Main is the main function of one of the driver's processes in a simulated world: its
// node plugin on the named node, or with no name its controller plugin.
func (d Driver) Main(node string) func(*sim.Process) {
	return func(p *sim.Process) {
		host := processHost{p, node}
		p.Serve(func(server grpc.ServiceRegistrar) {
			csi.RegisterIdentityServer(server, d.Identity(host))
			switch {
			case node == "" && d.Controller != nil:
				csi.RegisterControllerServer(server, d.Controller(host))
			case node != "" && d.Node != nil:
				csi.RegisterNodeServer(server, d.Node(host))
			}
		})
	}
}

type processHost struct {
	*sim.Process
	node string
}

func (h processHost) Node() string { return h.node }

func (h processHost) Pause(point, volume string) error {
	return h.Process.Pause(point, trace.Ref{Kind: "volume", Name: volume})
}
