package audit

import (
	"fmt"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var falseFinalError = invariant{
	Check: Check{
		Name: "false-final-error", Rule: "K1",
		Summary: "A final error code means that nothing exists or is pending for the request.",
	},
	served: checkFinalErrorLeavesNothing, transition: checkNoWorkAfterFinalError, undecided: needsBackendReports,
	noCase: "the driver never failed to create, stage or publish",
}

// claimsNothingExists reports whether the driver's error told the caller that there is nothing to clean up.
func claimsNothingExists(c *state.Call) bool {
	return c.FailedFinally() && c.CallerForgetsOn(c.Failure().Code) &&
		c.Failure().Code != "Unimplemented" && !c.Conflicts() && !c.FailsProcessing()
}

func checkFinalErrorLeavesNothing(au *auditor, c *state.Call) {
	if c.Succeeded() && !c.Undo() {
		// An overlapping retry was refused while this call was on its way to success.
		for retry := range c.Resource().Calls().All() {
			if retry.SentAt() > c.SentAt() && retry.EndedAt() < c.EndedAt() &&
				claimsNothingExists(retry) && state.SameRequest(retry, c) {
				reportFalseFinal(au, retry, "was pending", "an earlier call was still at work, and later succeeded", c.Steps())
			}
		}
	}
	if c.Failure() != nil && !c.Abandoned() && c.CallerForgetsOn("Internal") {
		au.countCase()
	}
	if !claimsNothingExists(c) {
		return
	}
	resources := []*state.Resource{c.Resource()}
	if c.Creates() {
		resources = nil
		for disk := range c.CSIName().Disks().All() {
			resources = append(resources, disk.Resource())
		}
	}
	for _, res := range resources {
		// Kubernetes may forget a resource once it has asked for its removal.
		if res.IsPresent() &&
			(res.LastUndoSince(res.PresentSince()) == nil ||
				res.Operation() != state.Provision && c.CSIName().Driver().Reported()&res.Operation() != 0) {
			reportFalseFinal(au, c, "existed", res.String(), []int{res.PresentSince(), earlierAttempt(c)})
		}
	}
}

// checkNoWorkAfterFinalError catches work that takes effect although the driver's last answer was a final error.
func checkNoWorkAfterFinalError(au *auditor, t state.Transition) {
	if t.Undo() || t.Inferred() {
		return
	}
	res := t.Resource()
	if t.Operation() == state.Provision {
		res = t.Disk().CSIName().Creation()
	}
	if last := res.LastAttemptSince(res.ExternalChangeAt()); last != nil && claimsNothingExists(last) {
		if !res.Calls().Any(func(c *state.Call) bool { return c.Undo() && c.SentAt() > last.SentAt() }) {
			reportFalseFinal(au, last, "was pending", "the work went on, and now "+t.String(),
				[]int{earlierAttempt(last), au.Current().N})
		}
	}
}

func reportFalseFinal(au *auditor, c *state.Call, status, truth string, steps []int) {
	au.report(violation{
		blame: names.Driver, cause: c.Method() + " returned a final code while its work " + status,
		object: c.Key(), csiName: c.CSIName(), corrupts: c.Operation(),
		message: fmt.Sprintf("%s of %s returned %s, which tells Kubernetes that there is nothing to clean up, "+
			"but %s. Return Aborted or Unavailable.",
			c.Method(), c.Subject(), c.Failure().Code, truth),
		steps: append(steps, c.Steps()...), resolved: func() bool { return callerStillTracks(c) },
	})
}

// callerStillTracks reports whether the caller knows that there may be something to clean up, in spite of a final error
// for c. It does if it received another outcome of that call, or of a later one.
func callerStillTracks(c *state.Call) bool {
	for latest := range c.Resource().Calls().Backward() {
		if latest.SentAt() < c.SentAt() {
			break
		}
		if latest.Reply() != nil && !latest.Undo() &&
			(latest.Reply().Failure == nil || !latest.IsFinal(latest.Reply().Failure.Code)) {
			return true
		}
	}
	return false
}
