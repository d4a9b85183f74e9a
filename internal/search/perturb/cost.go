package perturb

import (
	"github.com/csisim/csisim/sim/trace"
)

// Costs only order the search, and never leave a perturbation out. They follow what the known bugs have in common: a
// call to a driver is part of most, a sidecar of nearly all, and a fault in a read of none.

const (
	// testedDiscount puts the code under test ahead of everything else.
	testedDiscount = 12
	sweepCost      = -2 * testedDiscount
	// The commonest mistake in a controller is to drop an error. So each of its writes is refused once before anything
	// else is tried, however many there are.
	refusedWriteCost = -50
)

var kindCosts = [kinds]int{
	Hold: 4, ActAfter: 0, ActAllAfter: 2, SlowWorkers: 5, SlowHandlers: 6, ActLate: 4,
	Delay: 4, Refuse: 4, Conflict: 7, LoseReply: 4, Crash: 4, CrashPeer: 5, DeletePeerPod: 8, FreezeLeader: 2,
	LateAfterCrash: 6, LateAfterTimeout: 7, ExpireWatch: 5, StaleRestart: 3,
}

func (x *expander) cost(kind Kind, a, b *event) int {
	if cost, special := x.controllerCost(kind, a, b); special {
		return cost
	}
	cost := kindCosts[kind]
	switch {
	case a.isCall() && kind != FreezeLeader, a.startsCall:
		cost -= 2
	case a.Kind != trace.Watch && !a.write:
		cost += 3
	}
	if b != nil && a.reachesBackend() && b.reachesBackend() && a.volume == b.volume && a.Verb != b.Verb {
		// The order of two different calls for one volume decides what is left in the backend.
		cost -= 9
	}
	// A hold that lasts as long as possible shows most of what a shorter one would.
	if b != nil {
		cost++
		if a.isDelivery() && a.Object != b.Object {
			cost++
		}
	}
	switch {
	case !a.tested:
		if a.byKubernetes {
			cost += 2
		}
	case a.routine:
	case kind == Refuse && a.write && len(x.parent) == 0:
		cost = refusedWriteCost
	case kind == Crash && a.write:
		cost -= testedDiscount + 6
	default:
		cost -= testedDiscount
	}
	return cost
}

// distanceCost is for a hold that lasts beyond some other conflicts. The nearest conflict is the likeliest race.
func distanceCost(conflictsPassed int) int { return min(conflictsPassed, 4) }
