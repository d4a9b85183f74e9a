package audit

import (
	"fmt"
	"slices"

	"github.com/csisim/csisim/sim/trace"
)

// Each object is judged only on its own next move. One that waits for another says nothing,
// since that other is judged in its turn, and so a chain is reported once, at its root.
var stuck = invariant{
	Check: Check{
		Name: Stuck, Rule: "D4, D6, D7, D11",
		Summary: "What is free to go is gone, and claims, pods, snapshots and changes to volumes that can be satisfied are.",
	},
	noCase: "the run had no claim, volume, snapshot or pod",
	rest: func(l *ledger) {
		l.cases[l.running] += len(l.attachments.all) + len(l.volumes.all) + len(l.claims.all) +
			len(l.contents.all) + len(l.snapshots.all) + len(l.pods.all)
		for _, a := range l.attachments.all {
			attachmentMoves(l, a)
		}
		for _, v := range l.volumes.all {
			volumeMoves(l, v)
		}
		for _, c := range l.claims.all {
			claimMoves(l, c)
			sourceClaimMoves(l, c)
			changedClaimMoves(l, c)
		}
		for _, c := range l.contents.all {
			contentMoves(l, c)
		}
		for _, s := range l.snapshots.all {
			snapshotMoves(l, s)
		}
		for _, class := range l.attributeClasses.all {
			attributeClassMoves(l, class)
		}
		for _, p := range l.pods.all {
			podMoves(l, p)
		}
		controllerMoves(l)
	},
}

// waiter is an object that is not where it should be.
type waiter struct {
	*ledger
	*life
	// state completes "OBJECT stays ...".
	state  string
	family *family
}

// heldUp files the root of a chain.
func (w waiter) heldUp(blame, cause, detail string, steps ...int) {
	w.file(w.incident(blame, cause, detail, steps...))
}

func (w waiter) incident(blame, cause, detail string, steps ...int) incident {
	i := incident{
		ref:   w.ref,
		blame: blame, cause: "a " + w.ref.Kind + " stays " + w.state + ": " + cause, object: w.ref.String(), family: w.family, follows: allLayers,
		message: fmt.Sprintf("%s stays %s. %s", w.ref, w.state, detail), steps: append(steps, w.created, w.deleted, w.written),
	}
	if blame == blameDriver {
		i.follows = 0
	}
	switch w.ref.Kind {
	case "pv":
		i.volume = w.volumes.named("", w.ref.Name)
	case "pvc":
		i.claim = w.claims.named(w.ref.Namespace, w.ref.Name)
	case "va":
		i.attachment = w.attachments.named("", w.ref.Name)
	case "vsc":
		i.content = w.contents.named("", w.ref.Name)
	case "vs":
		i.content = w.contentOf(w.snapshots.named(w.ref.Namespace, w.ref.Name))
	}
	return i
}

// waitsFor reports whether the calls for a slot explain the wait, and files it if the driver is wrong.
func (w waiter) waitsFor(s *slot, undo bool) bool {
	if w.busy(w.family) {
		return true
	}
	if len(s.calls) == 0 {
		return false
	}
	last := s.calls[len(s.calls)-1]
	if last.undo != undo || last.sent < w.created {
		return false
	}
	if c := w.keepsRefusing(s, undo); c != nil {
		if mistake := w.family.mistakeIn(allLayers); !w.mayRefuse(c) || mistake != nil && !mistake.injected {
			i := w.incident(blameDriver, c.verb()+" keeps failing with "+c.refusal.Code, c.keepsFailing(), c.steps()...)
			if w.mayNotFind(c) {
				// Only the backend's truth can show that it was safe to call the volume detached.
				i.warning = c.family.driver.reports&attachLayer == 0 || s.made > 0
				i.message += " The attacher retries for ever, so a driver should return OK where it is safe to call the volume detached (D7)."
			}
			w.file(i)
		}
		return true
	}
	heard := w.at(last.heard).Failure
	if end := w.at(last.ended); end.Kind == trace.Crash && end.Failure != nil && !last.served {
		w.heldUp(blameDriver, last.verb()+" kills the driver", fmt.Sprintf("%s dies whenever it serves %s.", end.Process, last.verb()), last.steps()...)
		return true
	}
	if n := len(s.calls); n > 1 && w.succeededLate(last) && w.succeededLate(s.calls[n-2]) {
		w.heldUp(blameDriver, last.verb()+" always outlasts its deadline",
			last.verb()+" succeeds, but even a repeat takes longer than its caller waits.", last.sent, last.heard, last.ended)
		return true
	}
	// Callers put off their retry for long after some final codes, whoever made them up.
	return heard != nil && last.isFinal(heard.Code)
}

func (l *ledger) succeededLate(c *call) bool {
	reply := l.at(c.heard)
	return c.succeeded() && c.ended > c.heard && reply.Failure != nil && !reply.Fault
}

// keepsRefusing gives a slot's last call, if the driver failed it and the one before for no
// reason that the trace shows.
func (l *ledger) keepsRefusing(s *slot, undo bool) *call {
	if len(s.calls) < 2 {
		return nil
	}
	latest := s.calls[len(s.calls)-2:]
	if slices.ContainsFunc(latest, func(c *call) bool { return c.undo != undo || c.refusal == nil || l.provoked(c) }) {
		return nil
	}
	return latest[1]
}

func (c *call) keepsFailing() string {
	return fmt.Sprintf("%s of %s keeps failing with %s: %q.", c.verb(), c.subject(), c.refusal.Code, c.refusal.Message)
}

// mayRefuse reports whether a driver can be right to give this answer for ever.
func (l *ledger) mayRefuse(c *call) bool {
	if c.failsProcessing() {
		return true
	}
	switch code := c.refusal.Code; code {
	case "Unimplemented", "PermissionDenied", "Unauthenticated":
		return true
	case "FailedPrecondition":
		// What is still in use is the root, and is judged by itself.
		return !c.undo || l.hasCopies(c.slot.disk) || c.slot.disk.find(allLayers&^(c.layer<<1-1), func(s *slot) bool { return s.made > 0 }) != nil
	case "AlreadyExists":
		return c.conflicts()
	case "InvalidArgument", "OutOfRange", "NotFound", "ResourceExhausted":
		return !c.undo
	}
	return false
}

// explained reports whether a controller has said why it cannot go on, since the last call
// for the object. Such a reason lies with the user: a missing Secret, a bad parameter.
func (w waiter) explained(calls []*call) bool {
	since := w.created - 1
	if len(calls) > 0 {
		last := calls[len(calls)-1]
		since = max(since, last.sent, last.heard)
	}
	return w.lastWarning(w.ref, since) > 0
}

// refusedCreation gives the latest attempt to create an object, if the API server found it invalid.
func (l *ledger) refusedCreation(object trace.Ref) *trace.Step {
	if s := l.at(lastOf(l.creationsAfter(0, object))); s.Failure != nil && s.Failure.Code == "Invalid" {
		return s
	}
	return nil
}
