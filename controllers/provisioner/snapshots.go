package provisioner

import (
	snapshots "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned"
	snapshotfake "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/fake"
	"github.com/spf13/pflag"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/csisim/csisim/sim"
)

type snapshotFlags struct{}

func (f *snapshotFlags) register(set *pflag.FlagSet) {}

func snapshotClient(p *sim.Process) snapshots.Interface { return snapshotfake.NewSimpleClientset() }

// protectSnapshots builds the snapshot finalizer controller. The leader calls start, which does not block.
func protectSnapshots(p *sim.Process, d plugin, f flags, claims corelisters.PersistentVolumeClaimLister) (start func()) {
	return func() {}
}
