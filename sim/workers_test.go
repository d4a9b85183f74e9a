package sim_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/sim"
)

func TestAsManyKeysAreInWorkAsThereAreWorkers(t *testing.T) {
	steps := run(t, func(w *sim.World) {
		w.Hold(pick("writer create"))
		launch(w, "writer", func(p *sim.Process) {
			queue := p.NewQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]())
			for i := range 8 {
				queue.Add(fmt.Sprint("key-", i))
			}
			p.Work(queue, 5, func(_ context.Context, key string) error { return create(p, key) })
		})
		w.Settle()
		assert.Len(t, w.Waiting(), 5)
		w.ReleaseAll()
		w.Settle()
	})
	assert.Equal(t, 8, count(steps, "writer create"))
}
