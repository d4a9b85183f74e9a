package driver

import (
	"context"
	"runtime"
	"slices"

	"google.golang.org/grpc"

	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Main is the main function of one of the driver's processes in a simulated world: its node
// plugin on the named node, or with no name its controller plugin. Turn is as in sim.ServeOptions.
func (d Driver) Main(node string, turn chan struct{}) func(*sim.Process) {
	return func(p *sim.Process) {
		host := processHost{p, node}
		var controller, onNode Host = host, nil
		if node != "" {
			controller, onNode = nil, host
		}
		register, err := d.services(controller, onNode)
		if err != nil {
			p.Exit(err.Error())
		}
		p.Serve(register, sim.ServeOptions{Semaphore: turn, Interceptors: slices.Insert(slices.Clone(d.Interceptors), 0, host.intercept)})
	}
}

type processHost struct {
	*sim.Process
	node string
}

func (h processHost) Node() string { return h.node }

// Context lets Pause work in code that is given no call's context, such as a mounter.
func (h processHost) Context() context.Context {
	return context.WithValue(h.Process.Context(), callKey{}, call{host: h})
}

func (h processHost) Pause(point, volume string) error {
	if point == mockPausePoints["CreateSnapshot"] || point == mockPausePoints["DeleteSnapshot"] {
		return h.Process.Pause(point, trace.Ref{Kind: "snapshot", Name: volume})
	}
	return h.Process.Pause(point, trace.Ref{Kind: "volume", Name: volume})
}

// callKey finds the call in a handler's context.
type callKey struct{}

type call struct {
	host   Host
	volume string
}

func (h processHost) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	current := call{host: h}
	switch request := request.(type) {
	case interface{ GetVolumeId() string }:
		current.volume = request.GetVolumeId()
	case interface{ GetSnapshotId() string }:
		current.volume = request.GetSnapshotId()
	case interface{ GetName() string }:
		current.volume = request.GetName()
	}
	return handler(context.WithValue(ctx, callKey{}, current), request)
}

// Pause marks a point in a fake cloud at which a script or a search may hold the call, fail it or
// crash the driver. Pass the handler's context or Host.Context, or one derived from them, and name
// the point with one word. It returns the injected error, which the fake should return as its
// cloud's. If the driver crashes there, it ends the goroutine. With any other context, and outside
// a simulation, it returns nil at once.
//
// Put one before a change and one after it, and hold no lock that Driver.Backend needs across them.
func Pause(ctx context.Context, point string) error {
	current, simulated := ctx.Value(callKey{}).(call)
	if !simulated {
		return nil
	}
	err := current.host.Pause(point, current.volume)
	if hostIsDead(current.host) {
		runtime.Goexit()
	}
	return err
}
