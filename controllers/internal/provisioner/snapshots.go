package provisioner

import (
	"slices"
	"time"

	upstream "github.com/kubernetes-csi/external-provisioner/v6/pkg/controller"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// sourceProtection is the provisioner's finalizer on a snapshot that it is restoring.
const sourceProtection = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection"

type snapshotFlags struct{ sweepInterval time.Duration }

func (f *snapshotFlags) register(set *pflag.FlagSet) {
	set.DurationVar(&f.sweepInterval, "snapshot-orphan-sweep-interval", 5*time.Minute, "")
}

func snapshotClient(p *sim.Process) snapshots.Interface { return p.SnapshotClient() }

// protectSnapshots builds the controller that sweeps up the finalizers of restores that were cut
// short. The leader calls start, which does not block.
func protectSnapshots(p *sim.Process, d plugin, f flags, claims corelisters.PersistentVolumeClaimLister) (start func()) {
	interval := f.snapshots.sweepInterval
	controller := upstream.NewSnapshotFinalizerController(snapshotClient(p), claims, d.can, interval)
	if controller == nil || interval <= 0 {
		return func() {}
	}
	*sidecar.Field[cache.SharedInformer](p, controller, "snapshotInformer") = p.Informers(0).Guarded().Snapshots().VolumeSnapshots().Informer()

	// Sweeps do nothing until a snapshot has the finalizer, so the controller's list and watch
	// wait for the first one that could, and cost other runs no step.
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
