package perturb

import (
	"cmp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// This file has the perturbations that come first for a user's controller. They are Sieve's three: a restart on an old
// state, a state that it never sees, and a crash between two writes. The kinds with few cases go first.

const (
	staleRestartCost    = -44
	laggingWatchCost    = -42
	visibleErrorCost    = -40
	crashAfterWriteCost = -38
	// usualRepeats is how often one write may come after one action of the user's, before it is taken for routine.
	usualRepeats = 3
)

// markRoutine marks the writes of controllers that change nothing, or that come again and again. A controller that
// requeues its objects makes hundreds of them, and a fault in one shows no more than a fault in another.
func (x *expander) markRoutine() {
	type write struct {
		class, phase uint64
		object       trace.Ref
	}
	counts := map[write]int{}
	for i := range x.history {
		if e := &x.history[i]; e.Kind == trace.APIRequest && e.write && x.isController(e.Process) {
			key := write{e.class, e.phase, e.Object}
			if len(e.Changes) > 0 {
				counts[key]++
			}
			e.routine = len(e.Changes) == 0 || counts[key] > usualRepeats
		}
	}
}

func (x *expander) isController(process string) bool {
	return x.IsController != nil && x.IsController(process)
}

// callsWithVisibleErrors put even a passing error into the status of a snapshot or a claim, where a controller may take
// it for final.
var callsWithVisibleErrors = []string{"CreateSnapshot", "ControllerExpandVolume", "ControllerModifyVolume"}

func (x *expander) hasController() bool {
	return slices.ContainsFunc(x.history, func(e event) bool { return e.Kind == trace.Start && x.isController(e.Process) })
}

// controllerCost reports false for a perturbation that has no special place in the order.
func (x *expander) controllerCost(kind Kind, a, b *event) (cost int, special bool) {
	switch {
	case len(x.parent) > 0:
	case kind == StaleRestart && b.byController:
		return staleRestartCost, true
	case kind == Refuse && a.Kind == trace.CSIRequest && slices.Contains(callsWithVisibleErrors, a.Verb) && x.hasController():
		return visibleErrorCost, true
	case !a.byController:
	case kind == Crash && a.write && !a.routine:
		return crashAfterWriteCost, true
	case kind == Delay && b == nil && x.isWorthMissing(a):
		return laggingWatchCost, true
	}
	return 0, false
}

// isWorthMissing picks the watch events of a controller that are delayed for minutes, so that it may never act on them.
func (x *expander) isWorthMissing(e *event) bool {
	return x.isController(e.Process) && (x.isUsersWrite(e) || x.leadsToDeletion(e))
}

// isUsersWrite reports whether an event tells a process of the user's change to an object that it has heard of before.
func (x *expander) isUsersWrite(e *event) bool {
	return e.Kind == trace.Watch && e.Cause > 0 && e.Detail != "ADDED" && x.history[e.Cause-1].Process == string(names.User)
}

// leadsToDeletion reports whether an event brings one of the last versions of an object before its reconcile deletes
// something. The very last may differ from the one before only by chance.
func (x *expander) leadsToDeletion(heard *event) bool {
	if heard.Kind != trace.Watch {
		return false
	}
	const lastVersions = 3
	for i, later := heard.N, 0; i < len(x.history) && later < lastVersions; i++ {
		switch e := &x.history[i]; {
		case e.Process != heard.Process:
		case e.Kind == trace.Watch && e.Object == heard.Object:
			later++
		case e.Verb == "delete" && len(e.Changes) > 0 && strings.HasPrefix(e.Reconcile, heard.Object.String()+" #"):
			return true
		}
	}
	return false
}

// staleControllerRestarts lists the restarts of a controller with an old version of an object. A restart comes when the
// cluster has done all that an action of the user's leads to, since that is when there is most to undo.
func (x *expander) staleControllerRestarts() {
	if !x.StaleLists {
		return
	}
	var last, lastByOthers *event
	restart := func() {
		// Which write of a controller comes last may be a matter of its own chance.
		if at := cmp.Or(lastByOthers, last); at != nil && at.N > x.from {
			for _, version := range x.oldVersions(at.N) {
				x.add(StaleRestart, at, version)
			}
		}
		last, lastByOthers = nil, nil
	}
	for i := range x.history {
		switch e := &x.history[i]; {
		case len(e.Changes) == 0 || e.Object.Kind == names.Lease:
		case e.Process == string(names.User):
			restart()
		case e.ID != 0 && !x.isController(e.Process):
			lastByOthers = e
		case e.ID != 0 && !e.routine:
			last = e
		}
	}
	restart()
}

// oldVersions lists the watch events, before a step, with the versions of an object that are worth going back to: the
// first and the last under each of the user's writes, and those on which a controller deleted something. It leaves out
// those that the user has not changed since, unless what was deleted has been made again.
func (x *expander) oldVersions(before int) (versions []*event) {
	type cached struct {
		process string
		object  trace.Ref
	}
	latest, chosen := map[cached]*event{}, map[cached][]*event{}
	var order []cached
	deletedOn := map[trace.Ref][]*event{}
	for i := range x.history[:before] {
		e := &x.history[i]
		if len(e.Changes) > 0 && e.Changes[0].Before == nil {
			versions = append(versions, deletedOn[e.Object]...)
		}
		switch key := (cached{e.Process, e.Object}); {
		case !x.isController(e.Process):
		case e.Kind == trace.Watch && e.ID != 0 && e.Cause > 0:
			if byUser := x.history[e.Cause-1].Process == string(names.User); byUser {
				if latest[key] != nil {
					versions = append(append(versions, chosen[key]...), latest[key])
				} else {
					order = append(order, key)
				}
				chosen[key] = []*event{e}
			}
			latest[key] = e
		case e.Kind == trace.APIRequest && e.Verb == "delete" && len(e.Changes) > 0:
			for _, key := range order {
				if key.process == e.Process && (e.Reconcile == "" || strings.HasPrefix(e.Reconcile, key.object.String()+" #")) {
					chosen[key], deletedOn[e.Object] = append(chosen[key], latest[key]), append(deletedOn[e.Object], latest[key])
				}
			}
		}
	}
	slices.SortFunc(versions, func(a, b *event) int { return a.N - b.N })
	return slices.Compact(versions)
}
