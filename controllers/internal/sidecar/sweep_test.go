package sidecar_test

import (
	"testing"
	"time"

	"github.com/kubernetes-csi/csi-lib-utils/slowset"
	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/util/workqueue"

	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/sim"
)

// sweptController has the fields that SweepOnDemand reaches in upstream's controllers.
type sweptController struct {
	slowSet    *slowset.SlowSet
	claimQueue sidecar.Queue
}

// A worker that has taken a claim from the queue must find the same entry as if upstream's sweep were running.
func TestSweepingOnDemandAgreesWithUpstreamsSweep(t *testing.T) {
	const retention = 450 * time.Millisecond
	kept, expired, swept := 0, 0, 0
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("resizer", func(p *sim.Process) {
			queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
			defer queue.ShutDown()
			reference, ours := slowset.NewSlowSet(retention), slowset.NewSlowSet(retention)
			controller := &sweptController{slowSet: ours, claimQueue: queue}
			sidecar.SweepOnDemand(p, controller)

			// The on-demand sweep counts its periods from the start of the virtual clock, so upstream's must too.
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
			p.Go(func() { reference.Run(p.Context().Done()) })
			p.Go(func() { ours.Run(p.Context().Done()) })
			// The odd microsecond keeps every lookup off the instant of a sweep, where the two would race.
			time.Sleep(time.Microsecond)

			for age := time.Millisecond; age < 2*retention; age += 7 * time.Millisecond {
				key, entry := "default/"+age.String(), slowset.ObjectData{Timestamp: time.Now()}
				reference.Add(key, entry)
				ours.Add(key, entry)
				time.Sleep(age)
				_, present := ours.Get(key)
				assert.True(t, present, "the periodic sweep is off")

				controller.claimQueue.Add(key)
				controller.claimQueue.Get()
				controller.claimQueue.Done(key)
				_, want := reference.Get(key)
				_, got := ours.Get(key)
				assert.Equal(t, want, got, "an entry of age %s", age)
				switch {
				case !want:
					swept++
				case age > retention:
					expired++
				default:
					kept++
				}
			}
			<-p.Context().Done()
		})
		w.Start("resizer")
		w.Advance(2 * time.Minute)
	})
	assert.NoError(t, result.BadInput)
	assert.NoError(t, result.Undecided)
	assert.Positive(t, kept)
	assert.Positive(t, expired, "some entries have expired and wait for the next sweep")
	assert.Positive(t, swept)
}
