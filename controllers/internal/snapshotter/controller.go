package snapshotter

import (
	"fmt"
	"time"

	upstream "github.com/kubernetes-csi/external-snapshotter/v8/pkg/common-controller"
	"github.com/kubernetes-csi/external-snapshotter/v8/pkg/metrics"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - external-snapshotter/cmd/snapshot-controller/main.go: main, ensureCustomResourceDefinitionsExist
//
// Differs on purpose: informers and work queues are the simulator's. Group snapshots and distributed snapshotting are
// always off. Metrics are not served.

type controllerFlags struct {
	commonFlags
	preventMode bool
	crdWait     time.Duration
}

// NewController gives the snapshot controller. The arguments are its own flags.
func NewController(arguments ...string) (sidecar.Program, error) {
	var f controllerFlags
	set := pflag.NewFlagSet("snapshot-controller", pflag.ContinueOnError)
	f.register(set)
	set.BoolVar(&f.preventMode, "prevent-volume-mode-conversion", true, "")
	set.DurationVar(&f.crdWait, "retry-crd-interval-max", 30*time.Second, "")
	if err := sidecar.ParseFlags(set, arguments); err != nil {
		return sidecar.Program{}, err
	}
	main := func(p *sim.Process) { runController(p, set, f) }
	return sidecar.NewProgram(set, main), nil
}

func runController(p *sim.Process, set *pflag.FlagSet, f controllerFlags) {
	ensureCRDsExist(p, max(f.crdWait, time.Second))

	informers, snapshotLimiter, contentLimiter := p.Informers(f.resync).Guarded(), f.limiter(), f.limiter()
	snapshots, core := informers.Snapshots(), informers.Core().V1()
	// The metrics manager starts a goroutine, but has cancelled it by the time that it returns.
	controller := upstream.NewCSISnapshotCommonController(p.SnapshotClient(), p.Client(),
		snapshots.VolumeSnapshots(), snapshots.VolumeSnapshotContents(), snapshots.VolumeSnapshotClasses(), nil, nil, nil,
		core.PersistentVolumeClaims(), core.PersistentVolumes(), nil, metrics.NewMetricsManager(), f.resync,
		snapshotLimiter, contentLimiter, nil, nil, false, f.preventMode, false)
	sidecar.ReplaceQueue(p, snapshotLimiter, controller, "snapshotQueue")
	sidecar.ReplaceQueue(p, contentLimiter, controller, "contentQueue")
	sidecar.StopEventsAtExit(p, controller)

	sidecar.Lead(p, set, "snapshot-controller-leader", func() {
		if informers.Sync() {
			controller.Run(f.workers, p.Context().Done(), nil)
		}
	})
}

// ensureCRDsExist exits unless all three kinds can be listed within the limit.
func ensureCRDsExist(p *sim.Process, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for pause := 100 * time.Millisecond; ; pause += pause / 2 {
		err := listEachKind(p)
		if err == nil {
			return
		}
		klog.Error(err)
		alive := p.Sleep("definitions", max(min(pause, time.Until(deadline)), 0))
		if !alive || !time.Now().Before(deadline) {
			sidecar.Must(p, err, "Exiting due to failure to ensure CRDs exist during startup")
		}
	}
}

func listEachKind(p *sim.Process) error {
	client, one := p.SnapshotClient().SnapshotV1(), metav1.ListOptions{Limit: 1}
	if _, err := client.VolumeSnapshots(metav1.NamespaceAll).List(p.Context(), one); err != nil {
		return fmt.Errorf("listing volumesnapshots: %w", err)
	}
	if _, err := client.VolumeSnapshotClasses().List(p.Context(), one); err != nil {
		return fmt.Errorf("listing volumesnapshotclasses: %w", err)
	}
	if _, err := client.VolumeSnapshotContents().List(p.Context(), one); err != nil {
		return fmt.Errorf("listing volumesnapshotcontents: %w", err)
	}
	return nil
}
