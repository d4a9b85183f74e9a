package provisioner

import (
	"slices"
	"time"

	upstream "github.com/kubernetes-csi/external-provisioner/v6/pkg/controller"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - external-provisioner/cmd/csi-provisioner/csi-provisioner.go: main
//   - external-provisioner/pkg/controller/snapshot_finalizer_controller.go: NewSnapshotFinalizerController, Run
//
// Differs on purpose: the controller starts only at the first sweep after a snapshot has got its finalizer. Earlier
// sweeps would find nothing, and its list and watch would add steps to every run.

// sourceProtection is the provisioner's finalizer on a snapshot that it is restoring.
const sourceProtection = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection"

type snapshotFlags struct{ sweepInterval time.Duration }

func (f *snapshotFlags) register(set *pflag.FlagSet) {
	set.DurationVar(&f.sweepInterval, "snapshot-orphan-sweep-interval", 5*time.Minute, "")
}

// protectSnapshots builds the controller that removes the finalizers which interrupted restores have left on
// snapshots. The leader calls start, which does not block.
func protectSnapshots(p *sim.Process, d driverInfo, f flags, claims corelisters.PersistentVolumeClaimLister) (start func()) {
	interval := f.snapshots.sweepInterval
	controller := upstream.NewSnapshotFinalizerController(p.SnapshotClient(), claims, d.controllerCapabilities, interval)
	if controller == nil || interval <= 0 {
		return func() {}
	}
	informer := p.Informers(0).Guarded().Snapshots().VolumeSnapshots().Informer()
	*sidecar.Field[cache.SharedInformer](p, controller, "snapshotInformer") = informer

	return func() {
		started, protected := time.Now(), watchProtection(p, interval)
		p.Go(func() {
			select {
			case <-protected:
			case <-p.Context().Done():
				return
			}
			select {
			case <-time.After((interval - time.Since(started)%interval) % interval):
				controller.Run(p.Context(), nil)
			case <-p.Context().Done():
			}
		})
	}
}

// watchProtection signals once a snapshot has the finalizer. While the finalizer holds up a
// deletion, it keeps Settle waiting for a sweep.
func watchProtection(p *sim.Process, interval time.Duration) <-chan struct{} {
	protected, awaited := make(chan struct{}, 1), map[types.UID]func(){}
	p.WatchUntraced(snapshotv1.SchemeGroupVersion.WithResource("volumesnapshots"), func(event watch.Event) {
		snapshot, ok := event.Object.(*snapshotv1.VolumeSnapshot)
		if !ok {
			return
		}
		held := event.Type != watch.Deleted && slices.Contains(snapshot.Finalizers, sourceProtection)
		if held && len(protected) == 0 {
			protected <- struct{}{}
		}
		switch stop := awaited[snapshot.UID]; {
		case held && snapshot.DeletionTimestamp != nil && stop == nil:
			// The extra second is for the controller's start.
			awaited[snapshot.UID] = p.Await("sweep "+string(snapshot.UID), interval+time.Second)
		case !held && stop != nil:
			stop()
			delete(awaited, snapshot.UID)
		}
	})
	return protected
}
