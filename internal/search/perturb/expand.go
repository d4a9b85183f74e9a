package perturb

import (
	"slices"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/sim/trace"
)

// Space says which perturbations a search may use.
type Space struct {
	Faults, StaleLists bool
	// Tested reports whether a process runs the code under test, whose perturbations are tried first.
	Tested func(process string) bool
	// IsController, if set, picks those of them that are a user's controller.
	IsController func(process string) bool
	// Replicated reports whether a process takes part in a leader election.
	Replicated func(process string) bool
	// IsRoutine, if set, reports whether a step is not worth perturbing.
	IsRoutine func(*trace.Step) bool
	// Unpruned also lists the perturbations that are thought to show nothing new. It is for testing that belief.
	Unpruned bool
}

// Expansion is what a run adds to a systematic search.
type Expansion struct {
	// Signature is equal for runs that did the same. Only the first of them needs to be expanded.
	Signature uint64
	Children  []Candidate
	// Sweeps are the runs that put one kind of fault at every call of the driver under test. Only a reference has any.
	Sweeps []Candidate
	// Races are holds that end with a conflicting step, including those whose step the plain order brings too late.
	// They are worth trying in random orders.
	Races []Candidate
	// Partial is true if the run was too long for all of its children to be listed.
	Partial bool
}

// Candidate is a perturbation that a run's child adds.
type Candidate struct {
	Perturbation
	// Class is equal for perturbations that differ only in the objects that they are about.
	Class uint64
	// Family is equal for all perturbations of one kind that are about one role, such as the attacher.
	Family uint64
	// Cost is lower for a perturbation that is more likely to find a bug.
	Cost int
}

// maxPairedSteps bounds the runs for which pairs of steps are listed, since there are quadratically many.
const maxPairedSteps = 4000

// usualChildren saves growing the list of children step by step.
const usualChildren = 2048

// mostRaces is how many of a run's races are kept, the cheapest first.
const mostRaces = 24

type expander struct {
	Space
	history
	parent []Perturbation
	// from is the number of steps before the parent's last perturbation. A child adds only what ends later, so that
	// each combination is listed in one order.
	from            int
	children, races []Candidate
}

// Expand lists the children of a run that had the parent's perturbations.
func Expand(r *record.Run, parent []Perturbation, space Space) Expansion {
	namer := NewNamer(r)
	x := &expander{Space: space, history: historyOf(r, namer), parent: parent, from: r.PerturbedAt}
	x.children = make([]Candidate, 0, usualChildren)
	steps := r.End
	for i := range x.history {
		e := &x.history[i]
		e.tested, e.byController = x.Tested(e.Process) || e.Peer != "" && x.Tested(e.Peer), x.isController(e.Process)
		if x.IsRoutine != nil && x.IsRoutine(e.Step) {
			e.Name = Name{}
			steps--
		}
	}
	expansion := Expansion{Signature: x.signature(namer), Partial: r.End == 0 || steps > maxPairedSteps}
	x.markRoutine()
	x.userActions(r.Turns, namer)
	x.staleControllerRestarts()
	for i := range x.history {
		e := &x.history[i]
		// An inspection changes nothing, and gives up on a call that fails.
		if e.ID == 0 || e.Peer != "" && names.IsInspector(e.Process) {
			continue
		}
		if !expansion.Partial {
			x.holdsUntil(e)
			x.slowProcess(e)
			x.staleRestarts(e)
		}
		if e.N > x.from {
			x.add(Hold, e, nil)
			x.faults(e)
		}
	}
	expansion.Children, expansion.Races = x.children, x.races
	if len(parent) == 0 && space.Faults {
		expansion.Sweeps = x.sweeps()
	}
	return expansion
}

// candidate is a perturbation of the event a, which ends with b if that is given.
func (x *expander) candidate(kind Kind, a, b *event) Candidate {
	c := Candidate{Perturbation: Perturbation{Kind: kind, At: a.ID}, Cost: x.cost(kind, a, b)}
	c.Class, c.Family = combine(combine(uint64(kind), a.class), a.phase), combine(a.role, uint64(kind))
	if b != nil {
		c.Until, c.Class = b.ID, combine(c.Class, b.class)
	}
	return c
}

func (x *expander) add(kind Kind, a, b *event) {
	if a.first == nil || !kind.withholds() {
		x.addCandidate(x.candidate(kind, a, b))
	}
}

func (x *expander) addCandidate(c Candidate) {
	// A step is kept waiting only once.
	repeats := func(p Perturbation) bool {
		return p.At == c.At && (p.Kind == c.Kind || p.Kind.withholds() && c.Kind.withholds())
	}
	if (x.Faults || !c.Kind.isFault()) && !slices.ContainsFunc(x.parent, repeats) {
		x.children = append(x.children, c)
	}
}

func (x *expander) addRace(race Candidate) {
	at := len(x.races)
	for at > 0 && x.races[at-1].Cost > race.Cost {
		at--
	}
	if at < mostRaces {
		x.races = slices.Insert(x.races[:min(len(x.races), mostRaces-1)], at, race)
	}
}

// holdsUntil lists the holds of a that end right after a step that conflicts with it. Ending one anywhere else
// gives the same run as ending it at the previous conflict.
func (x *expander) holdsUntil(a *event) {
	if a.first != nil {
		return
	}
	timed, distance := false, 0
	x.overtakers(a, func(b *event, timePasses bool) {
		timed = timed || timePasses
		if b.ID == 0 || b.N <= x.from || !x.Unpruned && !conflicts(a, b) {
			return
		}
		race := x.candidate(Hold, a, b)
		child := race
		if timePasses {
			child = x.candidate(Delay, a, b)
		}
		race.Cost += distanceCost(distance)
		child.Cost += distanceCost(distance)
		distance++
		x.addRace(race)
		x.addCandidate(child)
	})
	if a.N <= x.from {
		return
	}
	hasDeadline := a.Kind == trace.Pause || a.Kind == trace.CSIReply
	if hasDeadline || timed || x.Unpruned || x.isWorthMissing(a) {
		x.add(Delay, a, nil)
	}
	// A backend may finish an operation long after its call failed and a retry took its place. So even the calls that
	// followed from this one can overtake it.
	for i := a.N; a.Kind == trace.Pause && i < len(x.history) && !x.history[i].afterRest; i++ {
		if b := &x.history[i]; b.ID != 0 && b.Kind == trace.CSIReply && b.volume == a.volume && b.Cause > a.N {
			x.add(Delay, a, b)
		}
	}
}

// slowProcess lists the ways in which a process can be slow to act on the watch event a. That matters only if it does
// act on it, and hears something else meanwhile.
func (x *expander) slowProcess(a *event) {
	if a.Kind != trace.Watch || a.N <= x.from || !x.Unpruned && !a.startsRequest {
		return
	}
	x.add(SlowWorkers, a, nil)
	x.add(SlowHandlers, a, nil)
	for i := a.N; i < len(x.history) && !x.history[i].afterRest && x.history[i].Kind != trace.Time; i++ {
		b := &x.history[i]
		if b.ID != 0 && b.Kind == trace.Watch && b.Process == a.Process && (x.Unpruned || b.Object == a.Object) {
			x.add(SlowWorkers, a, b)
		}
	}
}

// staleRestarts lists the restarts after the write a with a list that makes the process redo an earlier write. The
// list is as of the change that the process was answering then.
func (x *expander) staleRestarts(a *event) {
	if !x.StaleLists || a.N <= x.from || len(a.Changes) == 0 || a.byController && !x.Unpruned {
		return
	}
	for i := range x.history[:a.N-1] {
		if b := &x.history[i]; b.ID != 0 && b.Kind == trace.Watch && b.Process == a.Process && b.startsRequest {
			x.add(StaleRestart, a, b)
		}
	}
}

func (x *expander) faults(e *event) {
	if e.Fault {
		return
	}
	switch e.Kind {
	case trace.APIRequest:
		x.add(Refuse, e, nil)
		if e.write && e.Verb != "create" && e.Failure == nil {
			x.add(Conflict, e, nil)
		}
		if e.write {
			x.add(LateAfterCrash, e, nil)
			x.add(LateAfterTimeout, e, nil)
		}
	case trace.CSIRequest:
		x.add(Refuse, e, nil)
		x.add(CrashPeer, e, nil)
		if names.ParseProcess(e.Peer).IsNodePlugin() {
			x.add(DeletePeerPod, e, nil)
		}
	case trace.Pause:
		x.add(Refuse, e, nil)
	case trace.APIReply, trace.CSIReply:
		// To lose the reply to a read is the same as to refuse the read.
		if e.write || e.Kind == trace.CSIReply || x.Unpruned {
			x.add(LoseReply, e, nil)
		}
	case trace.Watch:
		// A relist matters if the process would have acted on the event, or if it skips a creation or a deletion.
		if e.Detail != "MODIFIED" || e.startsRequest || x.Unpruned {
			x.add(ExpireWatch, e, nil)
		}
	}
	// What a crash loses changes only when the process changes something outside itself. A crash after a watch event that
	// it acts on is one just before that action.
	changes := e.Kind == trace.APIRequest && e.write || e.reachesBackend()
	if changes || e.Kind == trace.Watch && e.startsRequest || x.Unpruned {
		x.add(Crash, e, nil)
	}
	if e.isDelivery() && (e.startsRequest || x.Unpruned) && e.Object.Kind != names.Lease && x.Replicated(e.Process) {
		x.add(FreezeLeader, e, nil)
	}
}

// userActions lists the other moments at which each of the user's actions could land. In the plain order it waits until
// no step is free. It can come as soon as the wait before it is over, and after any change since.
func (x *expander) userActions(turns []record.Turn, namer *Namer) {
	var previous event
	for i, turn := range turns {
		if turn.To > len(x.history) || turn.From == turn.To {
			break
		}
		action := x.history[turn.To-1]
		action.ID = namer.Action(turn.Name)
		followed := i+1 < len(turns) && turns[i+1].Since == turn.To
		land := func(after *event) {
			if after.ID == 0 || after.N < x.from {
				return
			}
			for _, kind := range []Kind{ActAfter, ActAllAfter} {
				if kind == ActAfter && after.N < turn.From || kind == ActAllAfter && followed {
					c := x.candidate(kind, after, nil)
					c.Class = combine(c.Class, action.class)
					x.addCandidate(c)
				}
			}
		}
		if previous.Step != nil && previous.N == turn.Since {
			land(&previous)
		}
		for n := max(turn.Since, 1); n <= turn.From; n++ {
			e := &x.history[n-1]
			if n == turn.Since || n == turn.From || len(e.Changes) > 0 || e.isCall() || e.Kind == trace.APIRequest && !e.write || x.Unpruned {
				land(e)
			}
		}
		if turn.Busy && turn.From >= x.from {
			x.add(ActLate, &action, nil)
		}
		previous = action
	}
}
