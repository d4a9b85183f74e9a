package audit

import (
	"fmt"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var earlySuccess = invariant{
	Check: Check{
		Name: "early-success", Rule: "K3, D9, D11-D13",
		Summary: "An OK reply means that the backend's work is complete, and no earlier call undoes it later.",
	},
	served: checkSuccessIsComplete, transition: checkSuccessIsNotUndone, undecided: needsBackendReports,
	noCase: "no call that changes the backend returned OK",
}

func checkSuccessIsComplete(au *auditor, c *state.Call) {
	d, res := c.CSIName().Driver(), c.Resource()
	if c.Failure() != nil || (d.Reported()|state.ControllerExpand|state.NodeExpand)&c.Operation() == 0 {
		return
	}
	if c.Operation()&state.AnyChange == 0 || res.Disk().Bytes() > 0 {
		au.countCase()
	}
	truth, advice := "", "return Aborted or wait"
	switch {
	case c.Operation()&state.AnyChange != 0:
		if !c.LeftTooSmall() {
			return
		}
		truth = fmt.Sprintf("it has %s of the %s asked for", quantity(res.Disk().Bytes()), quantity(c.RequiredBytes()))
	case c.Creates():
		id := c.CreatedID()
		switch disk := d.DiskWithID(id); {
		case id == "" || disk != nil && (disk.ReadyAt() > 0 || disk.PresentSince() > 0 && c.ReturnedUnready()):
			return
		case disk != nil && disk.PresentSince() > 0:
			truth = disk.String() + " is still being created"
			if c.CSIName().IsSnapshot() {
				truth, advice = disk.String()+" is not ready, though the answer has ready_to_use", "say false until it is"
			}
		case disk != nil && disk.DeletedAt() >= c.SentAt() &&
			(disk.ExternalChangeAt() >= c.SentAt() || disk.LastUndoSince(0) != nil):
			return
		default:
			truth = "the backend has no " + c.CSIName().Noun() + " " + id
		}
	// If the resource changed while the handler ran, the answer may have been right when the handler looked.
	case c.Undo() == (res.PresentSince() == 0) || res.ChangedAt() >= c.SentAt() ||
		res.ExternalChangeAt() >= c.SentAt() || c.Undo() && res.Operation() != state.Provision && !res.IsPresent():
		return
	case c.Undo():
		truth = "in the backend " + res.String()
	default:
		truth = "the backend has not yet made it so that " + res.String()
	}
	au.report(violation{
		blame: names.Driver, cause: c.Method() + " returned OK before the work was done",
		object: c.Key(), csiName: c.CSIName(), corrupts: c.Operation(),
		message: fmt.Sprintf("%s of %s returned OK, but %s. Kubernetes moves on after an OK; %s.",
			c.Method(), c.Subject(), truth, advice),
		steps: append(c.Steps(), res.ChangedAt(), earlierAttempt(c)), resolved: func() bool { return backendCaughtUp(c) },
	})
}

// backendCaughtUp reports whether the backend has since done what a call's early OK had claimed.
func backendCaughtUp(c *state.Call) bool {
	switch {
	case c.Operation()&state.AnyChange != 0:
		return !c.LeftTooSmall()
	case c.Creates():
		disk := c.Result()
		return disk != nil && disk.ReadyAt() > 0
	}
	return c.Resource().ChangedAt() > c.EndedAt()
}

// earlierAttempt returns the step of the previous request for the same resource.
func earlierAttempt(c *state.Call) (sent int) {
	for other := range c.Resource().Calls().All() {
		if other.Delivered() && other.SentAt() < c.SentAt() {
			sent = other.SentAt()
		}
	}
	return sent
}

// checkSuccessIsNotUndone catches an earlier call's work that takes effect after a later call has been answered.
func checkSuccessIsNotUndone(au *auditor, t state.Transition) {
	if t.Inferred() {
		return
	}
	name := t.Disk().CSIName()
	var answered, earlier *state.Call
	if t.Operation() == state.Provision {
		if !t.Undo() || t.LastUndoSince(0) != nil {
			return
		}
		answered = name.LastCall(func(c *state.Call) bool {
			return c.CreatedID() == t.Disk().ID() && c.EndedAt() >= t.PresentSince()
		})
		earlier = name.LastCall(func(c *state.Call) bool { return c.Creates() && c != answered && c.RunningAt(au.Current().N) })
	} else {
		answered, earlier = t.LastSuccess(), t.LastCallSince(t.ChangedAt(), t.Undo())
		if answered != nil && earlier == nil {
			earlier = overtakenCall(t, answered)
		}
		if answered == nil || earlier == nil || answered.Undo() == t.Undo() || earlier.SentAt() > answered.SentAt() {
			return
		}
	}
	if answered == nil {
		return
	}
	au.report(violation{
		blame: names.Driver, cause: "earlier work undid a " + answered.Method() + " that had returned OK",
		object: answered.Key(), csiName: name, corrupts: t.Operation(),
		message: fmt.Sprintf("%s of %s returned OK, and then the driver undid it without being asked again.",
			answered.Method(), answered.Subject()),
		steps: append(append(earlier.Steps(), answered.Steps()...), au.Current().N),
	})
}

// overtakenCall explains a transition that nobody has asked for since the resource last changed. It returns a call that
// asked for it before then and did not succeed, so that its work may have gone on while a retry and the answered call
// overtook it.
func overtakenCall(t state.Transition, answered *state.Call) *state.Call {
	name := t.Disk().CSIName()
	// A backend may drop an attachment with its volume, or to attach the volume elsewhere, and a mount with either.
	sideEffect := t.Undo() && name.LastCall(func(c *state.Call) bool {
		return c.SentAt() > answered.SentAt() &&
			(c.Undo() && c.Operation().Later()&t.Operation() != 0 || c.Performs(state.Attach) && c.Resource().Node() != t.Node())
	}) != nil
	if sideEffect || t.ExternalChangeAt() >= answered.SentAt() || t.LastCallSince(answered.SentAt(), t.Undo()) != nil {
		return nil
	}
	return name.LastCall(func(c *state.Call) bool {
		return c.Resource() == t.Resource() && c.Undo() == t.Undo() && c.Delivered() && !c.Succeeded()
	})
}
