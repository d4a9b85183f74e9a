package findings

import (
	"context"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/driver"
)

// rule stands between the nth call of a method and the mock, which serve lets do the work. An
// error replaces the mock's answer.
type rule func(ctx context.Context, nth int, serve func()) error

// gate counts a controller plugin's calls, and makes some of them slow or fail.
type gate struct {
	mutex sync.Mutex
	calls map[string]int
	rules map[string]rule
}

func newGate() *gate { return &gate{calls: map[string]int{}, rules: map[string]rule{}} }

// set replaces a method's rule, or with nil removes it, and counts its calls from zero again.
func (g *gate) set(method string, r rule) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.rules[method], g.calls[method] = r, 0
}

func (g *gate) count(method string) int {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.calls[method]
}

func (g *gate) before(d driver.Driver) driver.Driver {
	controller := d.Controller
	d.Controller = func(host driver.Host) csi.ControllerServer { return gated{controller(host), g} }
	return d
}

func pass[In, Out any](ctx context.Context, g *gate, method string, request In, serve func(context.Context, In) (Out, error)) (response Out, err error) {
	g.mutex.Lock()
	g.calls[method]++
	r, nth := g.rules[method], g.calls[method]
	g.mutex.Unlock()
	if r == nil {
		return serve(ctx, request)
	}
	if failure := r(ctx, nth, func() { response, err = serve(ctx, request) }); failure != nil {
		err = failure
	}
	return response, err
}

type gated struct {
	csi.ControllerServer
	gate *gate
}

func (g gated) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	return pass(ctx, g.gate, "CreateVolume", request, g.ControllerServer.CreateVolume)
}

func (g gated) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return pass(ctx, g.gate, "DeleteVolume", request, g.ControllerServer.DeleteVolume)
}

func (g gated) CreateSnapshot(ctx context.Context, request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	return pass(ctx, g.gate, "CreateSnapshot", request, g.ControllerServer.CreateSnapshot)
}

func (g gated) ControllerExpandVolume(ctx context.Context, request *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	return pass(ctx, g.gate, "ControllerExpandVolume", request, g.ControllerServer.ControllerExpandVolume)
}

func (g gated) ControllerPublishVolume(ctx context.Context, request *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	return pass(ctx, g.gate, "ControllerPublishVolume", request, g.ControllerServer.ControllerPublishVolume)
}

func (g gated) ControllerUnpublishVolume(ctx context.Context, request *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	return pass(ctx, g.gate, "ControllerUnpublishVolume", request, g.ControllerServer.ControllerUnpublishVolume)
}
