// Package resizer runs the real external-resizer as a process: its controller that expands
// volumes, and its controller that applies a VolumeAttributesClass.
//
// Upstream's main package cannot be imported, so this one stands in for it: the same
// handshake, the same defaults, the same choice of controllers.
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
	"k8s.io/apimachinery/pkg/watch"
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

// Needed reports whether a write may give a resizer something to do. The process can stay down
// until the first that does: it finds all its work in its initial lists.
func Needed(change trace.Change) bool {
	switch after := change.After.(type) {
	case *storagev1.StorageClass:
		return ptr.Deref(after.AllowVolumeExpansion, false)
	case *storagev1.VolumeAttributesClass:
		return true
	case *corev1.PersistentVolumeClaim:
		short := after.Status.Phase == corev1.ClaimBound && after.Spec.Resources.Requests.Storage().Cmp(*after.Status.Capacity.Storage()) > 0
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
	expands, err := resizer.NewResizerFromClient(csi, f.resizeTimeout, p.Client(), name)
	if errors.Is(err, resizer.ResizeNotSupportErr) {
		klog.InfoS("Resize not supported", "message", err)
	} else {
		sidecar.Must(p, err, "Failed to create CSI resizer")
	}
	modifies, err := modifier.NewModifierFromClient(csi, f.modifyTimeout, p.Client(), shared, f.extraMetadata, name)
	if errors.Is(err, modifier.ModifyNotSupportErr) {
		klog.InfoS("Modify not supported", "message", err)
	} else {
		sidecar.Must(p, err, "Failed to create CSI modifier")
	}
	if expands == nil && modifies == nil {
		klog.Fatalf("CSI driver does not support resize nor modify")
	}

	var controllers []runner
	if expands != nil {
		limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
		made := controller.NewResizeController(name, expands, p.Client(), f.resync, shared, limiter, f.handleInUse, f.retryMax)
		controllers = append(controllers, tame(p, made, limiter))
	}
	if modifies != nil && f.attributesClasses {
		limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
		made := modifycontroller.NewModifyController(name, modifies, p.Client(), f.resync, f.retryMax, f.extraMetadata, shared, limiter)
		controllers = append(controllers, tame(p, made, limiter))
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

// tame brings a new controller's queue, ticker and event broadcaster within the world's reach.
func tame(p *sim.Process, made runner, limiter workqueue.TypedRateLimiter[string]) runner {
	sidecar.GateQueue(p, limiter, made, "claimQueue")
	sidecar.SweepOnDemand(p, made)
	// Nothing upstream stops this broadcaster, whose goroutines would outlive the world.
	broadcaster := *sidecar.Field[*watch.Broadcaster](p, made, "eventRecorder", "recorderImpl", "Broadcaster")
	context.AfterFunc(p.Context(), broadcaster.Shutdown)
	return made
}

// factory gives upstream the world's informers. It asks for these two groups and nothing else.
type factory struct {
	informers.SharedInformerFactory
	own *sim.Informers
}

func (f factory) Core() core.Interface       { return f.own.Core() }
func (f factory) Storage() storage.Interface { return f.own.Storage() }
