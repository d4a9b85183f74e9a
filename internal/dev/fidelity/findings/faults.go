package findings

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/driver"
)

// fault handles the nth call of a method. It calls serve to let the mock do the work. If it returns an error, that
// replaces the mock's answer.
type fault func(ctx context.Context, nth int, serve func()) error

// faultInjector counts a controller plugin's calls, and makes some of them slow or fail.
type faultInjector struct {
	mutex  sync.Mutex
	calls  map[string]int
	faults map[string]fault
}

func newFaultInjector() *faultInjector {
	return &faultInjector{calls: map[string]int{}, faults: map[string]fault{}}
}

// set replaces a method's fault, or removes it if that is nil, and resets the count of its calls.
func (g *faultInjector) set(method string, r fault) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.faults[method], g.calls[method] = r, 0
}

func (g *faultInjector) count(method string) int {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.calls[method]
}

// delay makes the calls of a method wait until release is called.
func (g *faultInjector) delay(method string) (release func()) {
	turn := make(chan struct{})
	g.set(method, func(ctx context.Context, _ int, serve func()) error { return serveAfter(ctx, turn, serve) })
	return sync.OnceFunc(func() { close(turn) })
}

// calledWhile returns a function that reports whether the method has been called at a time when the condition held.
func (g *faultInjector) calledWhile(method string, condition func() bool) func() bool {
	var called atomic.Bool
	g.set(method, func(_ context.Context, _ int, serve func()) error {
		if condition() {
			called.Store(true)
		}
		serve()
		return nil
	})
	return called.Load
}

func (g *faultInjector) wrap(d driver.Driver) driver.Driver {
	controller := d.Controller
	d.Controller = func(host driver.Host) csi.ControllerServer { return faultyController{controller(host), g} }
	return d
}

func intercept[In, Out any](ctx context.Context, g *faultInjector, method string, request In,
	serve func(context.Context, In) (Out, error)) (response Out, err error) {
	g.mutex.Lock()
	g.calls[method]++
	r, nth := g.faults[method], g.calls[method]
	g.mutex.Unlock()
	if r == nil {
		return serve(ctx, request)
	}
	if failure := r(ctx, nth, func() { response, err = serve(ctx, request) }); failure != nil {
		err = failure
	}
	return response, err
}

type faultyController struct {
	csi.ControllerServer
	injector *faultInjector
}

func (g faultyController) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	return intercept(ctx, g.injector, "CreateVolume", request, g.ControllerServer.CreateVolume)
}

func (g faultyController) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return intercept(ctx, g.injector, "DeleteVolume", request, g.ControllerServer.DeleteVolume)
}

func (g faultyController) CreateSnapshot(ctx context.Context,
	request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	return intercept(ctx, g.injector, "CreateSnapshot", request, g.ControllerServer.CreateSnapshot)
}

func (g faultyController) ControllerExpandVolume(ctx context.Context,
	request *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	return intercept(ctx, g.injector, "ControllerExpandVolume", request, g.ControllerServer.ControllerExpandVolume)
}

func (g faultyController) ControllerModifyVolume(ctx context.Context,
	request *csi.ControllerModifyVolumeRequest) (*csi.ControllerModifyVolumeResponse, error) {
	return intercept(ctx, g.injector, "ControllerModifyVolume", request, g.ControllerServer.ControllerModifyVolume)
}

func (g faultyController) ControllerPublishVolume(ctx context.Context,
	request *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	return intercept(ctx, g.injector, "ControllerPublishVolume", request, g.ControllerServer.ControllerPublishVolume)
}

func (g faultyController) ControllerUnpublishVolume(ctx context.Context,
	request *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	return intercept(ctx, g.injector, "ControllerUnpublishVolume", request, g.ControllerServer.ControllerUnpublishVolume)
}
