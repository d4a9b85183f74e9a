// Package attacher runs the real external-attacher as a process.
//
// Upstream's main package cannot be imported, so this one replaces it. It makes the same calls to the driver at
// start-up, and has the same defaults and the same choice of handler.
package attacher

import (
	"context"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	"github.com/kubernetes-csi/external-attacher/v4/pkg/attacher"
	"github.com/kubernetes-csi/external-attacher/v4/pkg/controller"
	"github.com/kubernetes-csi/external-attacher/v4/pkg/features"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"k8s.io/client-go/util/workqueue"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - external-attacher/cmd/csi-attacher/main.go: main, supportsPluginControllerService,
//     supportsControllerCapabilities
//
// Differs on purpose: informers and work queues are the simulator's. There are no metrics.

// handshakeTimeout limits the start-up calls that follow the probe. Upstream calls it csiTimeout.
const handshakeTimeout = time.Second

type flags struct {
	resync, timeout, retryStart, retryMax, reconcileSync time.Duration
	workers, maxEntries                                  int
	defaultFSType                                        string
}

// New gives an attacher for the driver in the named process. The
// arguments are the sidecar's own flags.
func New(driver string, arguments ...string) (sidecar.Program, error) {
	var f flags
	set := pflag.NewFlagSet("csi-attacher", pflag.ContinueOnError)
	set.DurationVar(&f.resync, "resync", 10*time.Minute, "")
	set.DurationVar(&f.timeout, "timeout", 15*time.Second, "")
	set.DurationVar(&f.retryStart, "retry-interval-start", time.Second, "")
	set.DurationVar(&f.retryMax, "retry-interval-max", 5*time.Minute, "")
	set.DurationVar(&f.reconcileSync, "reconcile-sync", time.Minute, "")
	set.IntVar(&f.workers, "worker-threads", 10, "")
	set.IntVar(&f.maxEntries, "max-entries", 0, "")
	set.StringVar(&f.defaultFSType, "default-fstype", "", "")
	if err := sidecar.ParseFlags(set, arguments); err != nil {
		return sidecar.Program{}, err
	}
	main := func(p *sim.Process) { run(p, set, driver, f) }
	return sidecar.NewProgram(set, main, features.MutableCSINodeAllocatableCount), nil
}

func run(p *sim.Process, set *pflag.FlagSet, driver string, f flags) {
	conn := sidecar.Connect(p, driver, f.timeout)
	ctx, cancel := context.WithTimeout(p.Context(), handshakeTimeout)
	defer cancel()
	name, err := rpc.GetDriverName(ctx, conn)
	sidecar.Must(p, err, "Failed to get the CSI driver name")
	logger := klog.FromContext(ctx).WithValues("driver", name)
	logger.V(2).Info("CSI driver name")

	supports := capabilities(p, logger, conn)
	informers := p.Informers(f.resync).Guarded()
	volumes, attachments := informers.Core().V1().PersistentVolumes(), informers.Storage().V1().VolumeAttachments()
	handler := controller.NewTrivialHandler(p.Client())
	if supports[csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME] {
		handler = controller.NewCSIHandler(p.Client(), name, attacher.NewAttacher(conn),
			attacher.NewVolumeLister(conn, f.maxEntries),
			volumes.Lister(), informers.Storage().V1().CSINodes().Lister(), attachments.Lister(), &f.timeout,
			supports[csi.ControllerServiceCapability_RPC_PUBLISH_READONLY],
			supports[csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER],
			csitranslation.New(), f.defaultFSType)
		logger.V(2).Info("CSI driver supports ControllerPublishUnpublish, using real CSI handler")
	} else {
		logger.V(2).Info("CSI driver does not support ControllerPublishUnpublish, using trivial handler")
	}

	reconcile := supports[csi.ControllerServiceCapability_RPC_LIST_VOLUMES] &&
		supports[csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES]
	attachmentLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
	volumeLimiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
	upstream := controller.NewCSIAttachController(logger, p.Client(), name, handler, attachments, volumes,
		attachmentLimiter, volumeLimiter, reconcile, f.reconcileSync)
	attachmentQueue := sidecar.ReplaceQueue(p, attachmentLimiter, upstream, "vaQueue")
	volumeQueue := sidecar.ReplaceQueue(p, volumeLimiter, upstream, "pvQueue")
	handler.Init(attachmentQueue, volumeQueue)

	sidecar.Lead(p, set, "external-attacher-leader-"+name, func() {
		if informers.Sync() {
			upstream.Run(klog.NewContext(p.Context(), logger), f.workers, nil)
		}
	})
}

// capabilities gives the driver's controller capabilities, or none if it has no Controller service.
func capabilities(p *sim.Process, logger klog.Logger, conn *grpc.ClientConn) rpc.ControllerCapabilitySet {
	ctx, cancel := context.WithTimeout(klog.NewContext(p.Context(), logger), handshakeTimeout)
	defer cancel()
	plugin, err := rpc.GetPluginCapabilities(ctx, conn)
	sidecar.Must(p, err, "Failed to check if the CSI Driver supports the CONTROLLER_SERVICE")
	if !plugin[csi.PluginCapability_Service_CONTROLLER_SERVICE] {
		return nil
	}
	supports, err := rpc.GetControllerCapabilities(ctx, conn)
	sidecar.Must(p, err, "Failed to controller capability check")
	return supports
}
