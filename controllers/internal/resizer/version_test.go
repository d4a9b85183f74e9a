package resizer

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

// renamedController stands for a release of the resizer whose controller has other private fields.
type renamedController struct{}

func (*renamedController) Run(int, context.Context, *sync.WaitGroup) {}

func TestAControllerWithOtherFieldsIsBadInput(t *testing.T) {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("resizer", func(p *sim.Process) {
			adaptController(p, &renamedController{}, workqueue.DefaultTypedControllerRateLimiter[string]())
		})
		w.Start("resizer")
		w.Settle()
		t.Error("the run went on")
	})
	assert.ErrorContains(t, result.BadInput, "resizer: csisim does not support this version of the sidecar")
	assert.ErrorContains(t, result.BadInput, "has no field [claimQueue]")
}
