package sim

import (
	"time"

	"github.com/csisim/csisim/sim/trace"
)

const (
	// baseStepDuration is the virtual time that one step takes in a world of up to smallWorldObjects objects.
	baseStepDuration  = time.Millisecond
	smallWorldObjects = 200
)

// stepDuration makes steps shorter as a world grows. The world takes steps one at a time, while a real cluster takes
// them concurrently. If the duration were fixed, a call would queue behind thousands of others until its deadline
// passed, although nothing was wrong in the cluster.
type stepDuration struct {
	objects int
	// peak is the largest number of objects so far. It is used in place of the current number because the steps that
	// follow from a deletion come after the object has gone.
	peak int
}

func (d *stepDuration) observe(step *trace.Step) {
	for i := range step.Changes {
		switch change := &step.Changes[i]; {
		case change.Before == nil:
			d.objects++
		case change.After == nil:
			d.objects--
		}
	}
	d.peak = max(d.peak, d.objects)
}

func (d *stepDuration) current() time.Duration {
	return baseStepDuration * smallWorldObjects / time.Duration(max(d.peak, smallWorldObjects))
}
