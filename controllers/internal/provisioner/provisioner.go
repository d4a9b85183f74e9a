// Package provisioner runs the real external-provisioner as a process.
//
// Upstream's main package cannot be imported, so this one replaces it. It makes the same calls to the driver at
// start-up, and has the same defaults and the same options for the provisioning library.
package provisioner

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	upstream "github.com/kubernetes-csi/external-provisioner/v6/pkg/controller"
	"github.com/kubernetes-csi/external-provisioner/v6/pkg/features"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/client-go/util/workqueue"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/klog/v2"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - external-provisioner/cmd/csi-provisioner/csi-provisioner.go: main
//
// Differs on purpose: informers and work queues are the simulator's, and names that upstream draws at random are
// fixed. There are no metrics. --node-deployment and cross-namespace data sources are not simulated.

type flags struct {
	timeout, retryStart, retryMax               time.Duration
	workers, cloneWorkers, uuidLength           int
	prefix, defaultFSType                       string
	strictTopology, immediateTopology           bool
	extraMetadata, publishReadOnly, preventMode bool
	capacity                                    capacityFlags
	snapshots                                   snapshotFlags
}

// driverInfo is the connection to a driver, and what the driver said about itself at start-up.
type driverInfo struct {
	conn                   *grpc.ClientConn
	name                   string
	pluginCapabilities     rpc.PluginCapabilitySet
	controllerCapabilities rpc.ControllerCapabilitySet
}

// New gives a provisioner for the driver in the named process. The
// arguments are the sidecar's own flags.
func New(driver string, arguments ...string) (sidecar.Program, error) {
	var f flags
	set := pflag.NewFlagSet("csi-provisioner", pflag.ContinueOnError)
	set.DurationVar(&f.timeout, "timeout", 10*time.Second, "")
	set.DurationVar(&f.retryStart, "retry-interval-start", time.Second, "")
	set.DurationVar(&f.retryMax, "retry-interval-max", 5*time.Minute, "")
	set.IntVar(&f.workers, "worker-threads", 100, "")
	set.IntVar(&f.cloneWorkers, "cloning-protection-threads", 1, "")
	set.IntVar(&f.uuidLength, "volume-name-uuid-length", -1, "")
	set.StringVar(&f.prefix, "volume-name-prefix", "pvc", "")
	set.StringVar(&f.defaultFSType, "default-fstype", "", "")
	set.BoolVar(&f.strictTopology, "strict-topology", false, "")
	set.BoolVar(&f.immediateTopology, "immediate-topology", true, "")
	set.BoolVar(&f.extraMetadata, "extra-create-metadata", false, "")
	set.BoolVar(&f.publishReadOnly, "controller-publish-readonly", false, "")
	set.BoolVar(&f.preventMode, "prevent-volume-mode-conversion", true, "")
	f.capacity.register(set)
	f.snapshots.register(set)
	if err := sidecar.ParseFlags(set, arguments); err != nil {
		return sidecar.Program{}, err
	}
	if err := f.capacity.check(set); err != nil {
		return sidecar.Program{}, err
	}
	if f.cloneWorkers < 0 {
		return sidecar.Program{}, errors.New("csi-provisioner: --cloning-protection-threads cannot be negative")
	}
	if interval := f.snapshots.sweepInterval; interval > 0 && interval < time.Second {
		return sidecar.Program{}, errors.New("csi-provisioner: --snapshot-orphan-sweep-interval must be 0 or at least 1s")
	}
	main := func(p *sim.Process) {
		f.capacity.throttle(p)
		run(p, set, probeDriver(p, driver, f.timeout), f)
	}
	return sidecar.NewProgram(set, main, features.Topology, features.VolumeAttributesClass), nil
}

func run(p *sim.Process, set *pflag.FlagSet, d driverInfo, f flags) {
	informers := p.Informers(upstream.ResyncPeriodOfCsiNodeInformer).Guarded()
	provisioner, publishCapacity := withCapacity(p, d, f, informers, newProvisioner(p, d, f, informers))

	// The library would otherwise make the volume and class informers itself, and the simulator would not control
	// them.
	separate := p.Informers(library.DefaultResyncPeriod).Guarded()
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
	saveLimiter := workqueue.DefaultTypedControllerRateLimiter[string]()
	options := []func(*library.ProvisionController) error{
		library.LeaderElection(false),
		library.FailedProvisionThreshold(0),
		library.FailedDeleteThreshold(0),
		library.RateLimiter(limiter),
		library.Threadiness(f.workers),
		library.CreateProvisionedPVLimiter(saveLimiter),
		library.RetryIntervalMax(f.retryMax),
		library.AddFinalizer(true),
		library.ClaimsInformer(informers.Core().V1().PersistentVolumeClaims().Informer()),
		library.VolumesInformer(separate.Core().V1().PersistentVolumes().Informer()),
		library.ClassesInformer(separate.Storage().V1().StorageClasses().Informer()),
	}
	if inTree := migratedFrom(d.name); inTree != "" {
		options = append(options, library.AdditionalProvisionerNames([]string{inTree}))
	}
	controller := library.NewProvisionController(p.Context(), p.Client(), d.name, provisioner, options...)
	sidecar.ReplaceQueue(p, limiter, controller, "claimQueue")
	sidecar.SweepOnDemand(p, controller)
	sidecar.ReplaceQueue(p, limiter, controller, "volumeQueue")
	sidecar.ReplaceQueue(p, saveLimiter, controller, "volumeStore", "queue")

	// The library names itself after the host and a random UUID.
	component := d.name + "_csisim"
	*sidecar.Field[string](p, controller, "component") = component
	sidecar.Field[corev1.EventSource](p, controller, "eventRecorder", "recorderImpl", "source").Component = component

	claims := informers.Core().V1().PersistentVolumeClaims()
	cloneQueue := p.NewQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax))
	// The controller is nil for a driver that cannot clone.
	cloneProtection := upstream.NewCloningProtectionController(p.Client(), claims.Lister(), claims.Informer(),
		cloneQueue, d.controllerCapabilities)
	sweepSnapshots := protectSnapshots(p, d, f, claims.Lister())

	sidecar.Lead(p, set, strings.ReplaceAll(d.name, "/", "-"), func() {
		synced := informers.Sync() && separate.Sync()
		if !synced {
			return
		}
		publishCapacity()
		if cloneProtection != nil {
			p.Go(func() { cloneProtection.Run(p.Context(), f.cloneWorkers, nil) })
		}
		sweepSnapshots()
		controller.Run(p.Context())
	})
}

func probeDriver(p *sim.Process, driver string, timeout time.Duration) driverInfo {
	conn := sidecar.Connect(p, driver, timeout)
	name, err := upstream.GetDriverName(conn, timeout)
	sidecar.Must(p, err, "Error getting CSI driver name")
	klog.V(2).Infof("Detected CSI driver %s", name)
	pluginCapabilities, controllerCapabilities, err := upstream.GetDriverCapabilities(conn, timeout)
	sidecar.Must(p, err, "Error getting CSI driver capabilities")
	return driverInfo{conn, name, pluginCapabilities, controllerCapabilities}
}

// newProvisioner builds the part that turns the library's requests into CSI calls.
func newProvisioner(p *sim.Process, d driverInfo, f flags, informers *sim.Informers) library.Provisioner {
	var attachments storagelisters.VolumeAttachmentLister
	if d.controllerCapabilities[csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME] {
		klog.Info("CSI driver supports PUBLISH_UNPUBLISH_VOLUME, watching VolumeAttachments")
		attachments = informers.Storage().V1().VolumeAttachments().Lister()
	} else {
		klog.Info("CSI driver does not support PUBLISH_UNPUBLISH_VOLUME, not watching VolumeAttachments")
	}
	var nodes corelisters.NodeLister
	var csiNodes storagelisters.CSINodeLister
	var selectedNodes *upstream.InMemoryStore
	if upstream.SupportsTopology(d.pluginCapabilities) {
		nodes, csiNodes = informers.Core().V1().Nodes().Lister(), informers.Storage().V1().CSINodes().Lister()
		selectedNodes = upstream.NewInMemoryStore()
	}

	// Upstream draws the middle part at random.
	identity := fmt.Sprintf("%d-8081-%s", time.Now().UnixMilli(), d.name)
	provisioner := upstream.NewCSIProvisioner(p.Client(), f.timeout, identity, f.prefix, f.uuidLength, d.conn,
		p.SnapshotClient(), d.name, d.pluginCapabilities, d.controllerCapabilities, migratedFrom(d.name),
		f.strictTopology, f.immediateTopology,
		csitranslation.New(), informers.Storage().V1().StorageClasses().Lister(), csiNodes, nodes,
		informers.Core().V1().PersistentVolumeClaims().Lister(), attachments, nil, f.extraMetadata, f.defaultFSType,
		nil, f.publishReadOnly, f.preventMode, selectedNodes)

	sidecar.StopEventsAtExit(p, provisioner)
	complete, ok := provisioner.(upstreamProvisioner)
	if !ok {
		sidecar.RefuseVersion(p, fmt.Sprintf("%T lacks SupportsBlock or ShouldProvision", provisioner))
	}
	return sortedAffinity{complete}
}

// migratedFrom is the in-tree plugin that a driver replaces, if any.
func migratedFrom(driver string) string {
	inTree, _ := csitranslation.New().GetInTreeNameFromCSIName(driver)
	return inTree
}
