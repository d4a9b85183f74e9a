// Package resizer runs the real external-resizer as a process, with its two controllers: one expands volumes, and the
// other applies a VolumeAttributesClass.
//
// Upstream's main package cannot be imported, so this one replaces it. It makes the same calls to the driver at
// start-up, and has the same defaults and the same choice of controllers.
package resizer

import (
	"context"
	"errors"
	"sync"

	"github.com/kubernetes-csi/external-resizer/v2/pkg/controller"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/features"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/modifier"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/modifycontroller"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/resizer"
	"github.com/kubernetes-csi/external-resizer/v2/pkg/util"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/storage"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Upstream:
//   - external-resizer/cmd/csi-resizer/main.go: main
//
// Differs on purpose: informers and work queues are the simulator's, and the process need not start until an object
// needs it. There are no metrics.

// New gives a resizer for the driver in the named process. The
// arguments are the sidecar's own flags.
func New(driver string, arguments ...string) (sidecar.Program, error) {
	f, err := parseFlags(arguments)
	if err != nil {
		return sidecar.Program{}, err
	}
	main := func(p *sim.Process) { run(p, driver, f) }
	return sidecar.NewProgram(f.set, main, features.AnnotateFsResize, features.VolumeAttributesClass), nil
}

// Needed reports whether a write may give a resizer something to do. The process need not start before the first such
// write, because it finds all its work in its initial lists.
func Needed(change trace.Change) bool {
	switch after := change.After.(type) {
	case *storagev1.StorageClass:
		return ptr.Deref(after.AllowVolumeExpansion, false)
	case *storagev1.VolumeAttributesClass:
		return true
	case *corev1.PersistentVolumeClaim:
		short := after.Status.Phase == corev1.ClaimBound &&
			after.Spec.Resources.Requests.Storage().Cmp(*after.Status.Capacity.Storage()) > 0
		return short || ptr.Deref(after.Spec.VolumeAttributesClassName, "") != ""
	case *corev1.PersistentVolume:
		return after.Annotations[util.AnnPreResizeCapacity] != ""
	}
	return false
}

// runner is either of upstream's controllers.
type runner interface {
	Run(workers int, ctx context.Context, done *sync.WaitGroup)
}

func run(p *sim.Process, driver string, f flags) {
	csi := client{sidecar.Connect(p, driver, f.timeout)}
	ctx, cancel := context.WithTimeout(p.Context(), f.timeout)
	defer cancel()
	name, err := csi.GetDriverName(ctx)
	sidecar.Must(p, err, "Get driver name failed")
	klog.V(2).InfoS("CSI driver name", "driverName", name)

	shared := factory{own: p.Informers(f.resync).Guarded()}
	csiResizer, err := resizer.NewResizerFromClient(csi, f.resizeTimeout, p.Client(), name)
	if errors.Is(err, resizer.ResizeNotSupportErr) {
		klog.InfoS("Resize not supported", "message", err)
	} else {
		sidecar.Must(p, err, "Failed to create CSI resizer")
	}
	csiModifier, err := modifier.NewModifierFromClient(csi, f.modifyTimeout, p.Client(), shared, f.extraMetadata, name)
	if errors.Is(err, modifier.ModifyNotSupportErr) {
		klog.InfoS("Modify not supported", "message", err)
	} else {
		sidecar.Must(p, err, "Failed to create CSI modifier")
	}
	if csiResizer == nil && csiModifier == nil {
		klog.Fatalf("CSI driver does not support resize nor modify")
	}

	var controllers []runner
	if csiResizer != nil {
		limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
		created := controller.NewResizeController(name, csiResizer, p.Client(), f.resync, shared, limiter,
			f.handleInUse, f.retryMax)
		controllers = append(controllers, adaptController(p, created, limiter))
	}
	if csiModifier != nil && f.attributesClasses {
		limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
		created := modifycontroller.NewModifyController(name, csiModifier, p.Client(), f.resync, f.retryMax,
			f.extraMetadata, shared, limiter)
		controllers = append(controllers, adaptController(p, created, limiter))
	}
	sidecar.Lead(p, f.set, "external-resizer-"+util.SanitizeName(name), func() {
		if !shared.own.Sync() {
			return
		}
		for _, each := range controllers {
			p.Go(func() { each.Run(f.workers, p.Context(), nil) })
		}
		<-p.Context().Done()
	})
}

// adaptController puts a new controller's queue, slow set and event broadcaster under the simulator's control.
func adaptController(p *sim.Process, created runner, limiter workqueue.TypedRateLimiter[string]) runner {
	sidecar.ReplaceQueue(p, limiter, created, "claimQueue")
	sidecar.SweepOnDemand(p, created)
	sidecar.StopEventsAtExit(p, created)
	return created
}

// factory gives upstream the simulator's informers. Upstream asks only for the core and storage groups, so the
// embedded interface stays nil.
type factory struct {
	informers.SharedInformerFactory
	own *sim.Informers
}

func (f factory) Core() core.Interface       { return f.own.Core() }
func (f factory) Storage() storage.Interface { return f.own.Storage() }
