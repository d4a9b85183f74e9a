// Package life decides what an administrator does with an application between applying its manifests and deleting
// them: moving its pods, scaling it, re-creating its claims, and using what its classes and its driver offer.
//
// A life asserts nothing. It does only what must end well, and the checks judge the run.
package life

import (
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/sim"
)

// mostActions keeps a life short, since a fault is less likely to meet a given action in a long one.
const mostActions = 3

// An action is one thing that the administrator does to one object. It first waits until that object is ready.
type action func(administrator)

// Application is what can be done with a set of manifests. The zero value allows nothing.
type Application struct {
	// kinds has a list for each kind of action that is possible, with an action for each object that allows it.
	kinds   [][]action
	hasPods bool
}

// Life is a sequence of actions.
type Life struct {
	actions []action
	// hurried says that the last action does not wait for its outcome, so that the teardown races with it.
	hurried bool
}

// Choose decides a whole life. It is empty if the choices are all zero, and in a good share of the random runs,
// because the races between creation and deletion need those.
func (app Application) Choose(choices *sim.Choices) (life Life) {
	if len(app.kinds) == 0 {
		return life
	}
	emptyOneIn := 2
	if app.hasPods {
		emptyOneIn = 4
	}
	if choices.Intn(emptyOneIn) == 0 {
		return life
	}
	for len(life.actions) == 0 || len(life.actions) < mostActions && choices.OneIn(2) {
		kind := app.kinds[choices.Intn(len(app.kinds))]
		life.actions = append(life.actions, kind[choices.Intn(len(kind))])
	}
	life.hurried = choices.OneIn(3)
	return life
}

// References lists choices for Choose: those of the empty life, and then those of a life with one action for each
// kind of action. The choices that follow a stream must be zero.
func (app Application) References() [][]uint32 {
	streams := [][]uint32{nil}
	for kind := range app.kinds {
		// With only one kind there is no choice of kind, and that zero is read as the next choice.
		streams = append(streams, []uint32{1, uint32(kind)})
	}
	return streams
}

// IsEmpty reports whether the life has no action.
func (life Life) IsEmpty() bool { return len(life.actions) == 0 }

// Run does the actions on a cluster to which the manifests have been applied.
func (life Life) Run(c *cluster.Cluster) {
	for i, do := range life.actions {
		do(administrator{Cluster: c, number: i + 1, hurried: life.hurried && i == len(life.actions)-1})
	}
}
