package provisioner

import (
	"github.com/spf13/pflag"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/csisim/csisim/sim"
)

type capacityFlags struct{}

func (f *capacityFlags) register(set *pflag.FlagSet) {}

// withCapacity wraps the provisioner if capacity is to be published. The leader calls publish, which does not block.
func withCapacity(p *sim.Process, d plugin, f flags, informers *sim.Informers, plain library.Provisioner) (wrapped library.Provisioner, publish func()) {
	return plain, func() {}
}
