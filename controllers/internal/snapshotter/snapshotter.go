// Package snapshotter runs the real external-snapshotter as two kinds of process: the cluster's snapshot controller,
// and each driver's csi-snapshotter sidecar.
//
// Upstream's main packages cannot be imported, so this one replaces them. It makes the same calls at start-up, and
// has the same defaults.
package snapshotter

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	upstream "github.com/kubernetes-csi/external-snapshotter/v8/pkg/sidecar-controller"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/snapshotter"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
	"github.com/csisim/csisim/sim/trace"
)

// Upstream:
//   - external-snapshotter/cmd/csi-snapshotter/main.go: main, supportsControllerCreateSnapshot
//
// Differs on purpose: informers and work queues are the simulator's, and the process need not start until an object
// needs it. Group snapshots are always off, although upstream's default is on. There are no metrics.

// Needed reports whether a write concerns snapshots. The processes need not start before the first such write,
// because they find all their work in their initial lists.
func Needed(change trace.Change) bool {
	switch change.After.(type) {
	case *snapshotv1.VolumeSnapshot, *snapshotv1.VolumeSnapshotContent, *snapshotv1.VolumeSnapshotClass:
		return true
	}
	return false
}

// commonFlags holds the flags that both programs have.
type commonFlags struct {
	resync, retryStart, retryMax time.Duration
	workers                      int
}

func (f *commonFlags) register(set *pflag.FlagSet) {
	set.DurationVar(&f.resync, "resync-period", 15*time.Minute, "")
	set.DurationVar(&f.retryStart, "retry-interval-start", time.Second, "")
	set.DurationVar(&f.retryMax, "retry-interval-max", 5*time.Minute, "")
	set.IntVar(&f.workers, "worker-threads", 10, "")
}

func (f *commonFlags) limiter() workqueue.TypedRateLimiter[string] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[string](f.retryStart, f.retryMax)
}

type sidecarFlags struct {
	commonFlags
	timeout       time.Duration
	prefix        string
	uuidLength    int
	extraMetadata bool
}

// New gives a csi-snapshotter for the driver in the named process. The
// arguments are the sidecar's own flags.
func New(driver string, arguments ...string) (sidecar.Program, error) {
	var f sidecarFlags
	set := pflag.NewFlagSet("csi-snapshotter", pflag.ContinueOnError)
	f.register(set)
	set.DurationVar(&f.timeout, "timeout", time.Minute, "")
	set.StringVar(&f.prefix, "snapshot-name-prefix", "snapshot", "")
	set.IntVar(&f.uuidLength, "snapshot-name-uuid-length", -1, "")
	set.BoolVar(&f.extraMetadata, "extra-create-metadata", false, "")
	if err := sidecar.ParseFlags(set, arguments); err != nil {
		return sidecar.Program{}, err
	}
	if f.prefix == "" {
		return sidecar.Program{}, errors.New("csi-snapshotter: --snapshot-name-prefix cannot be empty")
	}
	// Upstream would panic at the first snapshot.
	if f.uuidLength < -1 || f.uuidLength > 32 {
		return sidecar.Program{}, errors.New("csi-snapshotter: --snapshot-name-uuid-length must be from 0 to 32, or -1 for all of it")
	}
	main := func(p *sim.Process) { runSidecar(p, set, driver, f) }
	return sidecar.NewProgram(set, main), nil
}

func runSidecar(p *sim.Process, set *pflag.FlagSet, driver string, f sidecarFlags) {
	conn := sidecar.Dial(p, driver)
	name := probeDriver(p, conn, f.timeout)

	informers, limiter := p.Informers(f.resync).Guarded(), f.limiter()
	controller := upstream.NewCSISnapshotSideCarController(p.SnapshotClient(), p.Client(), name,
		informers.Snapshots().VolumeSnapshotContents(), informers.Snapshots().VolumeSnapshotClasses(),
		snapshotter.NewSnapshotter(conn), nil, f.timeout, f.resync, f.prefix, f.uuidLength, "groupsnapshot", -1,
		f.extraMetadata, limiter, false, nil, nil, nil)
	sidecar.ReplaceQueue(p, limiter, controller, "contentQueue")
	sidecar.StopEventsAtExit(p, controller)

	sidecar.Lead(p, set, "external-snapshotter-leader-"+strings.ReplaceAll(name, "/", "-"), func() {
		if informers.Sync() {
			controller.Run(f.workers, p.Context().Done(), nil)
		}
	})
}

// probeDriver gives the driver's name. It exits the process if the driver cannot take snapshots.
func probeDriver(p *sim.Process, conn *grpc.ClientConn, timeout time.Duration) string {
	ctx, cancel := context.WithTimeout(p.Context(), timeout)
	defer cancel()
	name, err := rpc.GetDriverName(ctx, conn)
	sidecar.Must(p, err, "error getting CSI driver name")
	klog.V(2).Infof("CSI driver name: %q", name)
	sidecar.Probe(p, conn, timeout)

	ctx, cancel = context.WithTimeout(p.Context(), timeout)
	defer cancel()
	supports, err := rpc.GetControllerCapabilities(ctx, conn)
	sidecar.Must(p, err, "error determining if driver supports create/delete snapshot operations")
	if !supports[csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT] {
		klog.Errorf("CSI driver %s does not support ControllerCreateSnapshot", name)
		p.Exit("CSI driver " + name + " does not support ControllerCreateSnapshot")
	}
	return name
}
