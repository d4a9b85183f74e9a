package provisioner

import (
	"context"
	"time"
	_ "unsafe" // for go:linkname

	"k8s.io/apimachinery/pkg/util/wait"
	library "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - sig-storage-lib-external-provisioner/controller/controller.go: Run
//
// Differs on purpose: Run would start 200 workers at once, and most runs need two. So it starts one for each queue, and
// the others start when a key finds none idle.

func addWorkers(p *sim.Process, queue sidecar.Queue, count int, controller *library.ProvisionController,
	run func(*library.ProvisionController, context.Context)) {
	p.AddWorkers(queue, count, func() {
		wait.UntilWithContext(p.Context(), func(ctx context.Context) { run(controller, ctx) }, time.Second)
	})
}

//go:linkname runClaimWorker sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller.(*ProvisionController).runClaimWorker
func runClaimWorker(*library.ProvisionController, context.Context)

//go:linkname runVolumeWorker sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller.(*ProvisionController).runVolumeWorker
func runVolumeWorker(*library.ProvisionController, context.Context)
