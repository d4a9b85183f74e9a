package sim

import (
	"time"

	"github.com/csisim/csisim/sim/trace"
)

const (
	// stepCost is the virtual time that one step takes in a world of up to smallWorld objects.
	stepCost   = time.Millisecond
	smallWorld = 200
)

// pace makes steps shorter as a world grows. Steps are taken one at a time, where a real cluster
// takes them side by side. At a fixed cost, a call would wait its turn behind thousands of others
// until its deadline passed, with nothing wrong in the cluster.
type pace struct {
	objects int
	// most never falls, because the steps that follow from a deletion come after it.
	most int
}

func (p *pace) observe(step *trace.Step) {
	for i := range step.Changes {
		switch change := &step.Changes[i]; {
		case change.Before == nil:
			p.objects++
		case change.After == nil:
			p.objects--
		}
	}
	p.most = max(p.most, p.objects)
}

func (p *pace) cost() time.Duration {
	return stepCost * smallWorld / time.Duration(max(p.most, smallWorld))
}
