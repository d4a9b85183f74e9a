package driver

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/sim/trace"
)

// Driver is a CSI driver as a set of factories. They are called at every start of one of
// its processes, so what they return is lost in a crash. What they share, the storage
// backend, survives.
type Driver struct {
	Identity func(Host) csi.IdentityServer
	// Controller is nil for a driver with no Controller service.
	Controller func(Host) csi.ControllerServer
	// Node is called once per node. It is nil for a driver with no Node service.
	Node func(Host) csi.NodeServer
}

// Host is what a driver's process can ask of the place where it runs: a simulated
// cluster, or a plain socket.
type Host interface {
	// Context ends when the process dies.
	Context() context.Context
	// Node is the Kubernetes name of the node, and empty for the controller.
	Node() string
	// Pause is a point inside the backend at which a script or a seed may hold the
	// driver or fail it. It returns the injected gRPC error, or an error if the process
	// died meanwhile. Hold no lock across it.
	Pause(point, volume string) error
	// Report writes a change of the backend's true state into the trace.
	Report(effect trace.Effect)
}
