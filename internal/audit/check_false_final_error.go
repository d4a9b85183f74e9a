package audit

import (
	"fmt"
	"slices"
)

var falseFinalError = invariant{
	Check: Check{
		Name: "false-final-error", Rule: "K1",
		Summary: "A final error code means that nothing exists or is pending for the request.",
	},
	served: finalMeansNothing, effect: finalStaysNothing, undecided: needsTruth,
	noCase: "the driver never failed to create, stage or publish",
}

func (c *call) disowned() bool {
	return c.refusedFinally() && c.forgets(c.refusal.Code) && c.refusal.Code != "Unimplemented" && !c.conflicts() && !c.failsProcessing()
}

func finalMeansNothing(l *ledger, c *call) {
	if c.succeeded() && !c.undo {
		// An overlapping retry was refused while this call was on its way to success.
		for _, retry := range c.slot.calls {
			if retry.sent > c.sent && retry.ended < c.ended && retry.disowned() && sameRequest(retry, c) {
				fileFalseFinal(l, retry, "was pending", "an earlier call was still at work, and later succeeded", c.steps())
			}
		}
	}
	if c.refusal != nil && !c.abandoned && c.forgets("Internal") {
		l.judged()
	}
	if !c.disowned() {
		return
	}
	slots := []*slot{c.slot}
	if c.creates() {
		slots = nil
		for _, k := range c.family.disks {
			slots = append(slots, &k.slot)
		}
	}
	for _, s := range slots {
		// What Kubernetes has asked to have undone, it has every right to forget.
		if s.standing() && (s.askedSince(s.made, true) == nil || s.layer != volumeLayer && c.family.driver.reports&s.layer != 0) {
			fileFalseFinal(l, c, "existed", s.String(), []int{s.made, earlierAttempt(c)})
		}
	}
}

// finalStaysNothing catches work that lands when the driver's last word was a final error.
func finalStaysNothing(l *ledger, t transition) {
	if t.undo || t.inferred {
		return
	}
	s := t.slot
	if t.layer == volumeLayer {
		s = &t.disk.family.creates
	}
	if last := s.askedSince(s.outside, false); last != nil && last.disowned() {
		if !slices.ContainsFunc(s.calls, func(c *call) bool { return c.undo && c.sent > last.sent }) {
			fileFalseFinal(l, last, "was pending", "the work went on, and now "+t.String(), []int{earlierAttempt(last), l.now.N})
		}
	}
}

func fileFalseFinal(l *ledger, c *call, state, truth string, steps []int) {
	l.file(incident{
		blame: blameDriver, cause: c.verb() + " returned a final code while its work " + state, object: c.key(), family: c.family, spoils: c.layer,
		message: fmt.Sprintf("%s of %s returned %s, which tells Kubernetes that there is nothing to clean up, but %s. Return Aborted or Unavailable.",
			c.verb(), c.subject(), c.refusal.Code, truth),
		steps: append(steps, c.steps()...), over: c.remembered,
	})
}

// remembered reports whether the caller knows, in spite of a final answer to c, that there may be
// something to clean up: it heard another outcome of that call, or of a later one.
func (c *call) remembered() bool {
	for _, latest := range slices.Backward(c.slot.calls) {
		if latest.sent < c.sent {
			break
		}
		if latest.reply != nil && !latest.undo && (latest.reply.Failure == nil || !latest.isFinal(latest.reply.Failure.Code)) {
			return true
		}
	}
	return false
}
