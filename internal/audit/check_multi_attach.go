package audit

import "fmt"

var multiAttach = invariant{
	Check:   Check{Name: "multi-attach", Rule: "O6, D5", Summary: "A single-node volume is not published, or possibly published, to two nodes."},
	request: asksForOneNode, effect: attachesToOneNode, undecided: needsNodes,
	noCase: "no single-node volume was asked for on a second node",
}

// asksForOneNode judges Kubernetes, which is wrong to ask even if the driver refuses.
func asksForOneNode(l *ledger, c *call) {
	k, own := c.slot.disk, c.slot.attachment
	if !c.singleNode() || k.aliased || own == nil || l.byUser(own.created) {
		return
	}
	if k.find(attachLayer, func(s *slot) bool { return s != c.slot && len(s.calls) > 0 }) != nil {
		l.judged()
	}
	other := k.find(attachLayer, func(s *slot) bool {
		if s == c.slot || s.attachment == nil || s.attachment.forced || l.byUser(s.attachment.created) {
			return false
		}
		return s.standing() || s.possible() != nil
	})
	// Of two nodes that compete, the later one should have waited.
	if other == nil || other.attachment.created > own.created {
		return
	}
	state := "may be"
	if other.standing() {
		state = "is"
	}
	l.file(incident{
		blame: blameKubernetes, cause: "a second node was asked for before the first let go", object: k.key(), family: c.family, slot: other, call: c,
		follows: attachLayer, steps: append(other.possible().steps(), other.attachment.failed, other.attachment.deleted, own.created, c.sent),
		message: fmt.Sprintf("Kubernetes asked to attach the single-node volume %s to %s while it %s still attached to %s.", k.id, c.slot.node, state, other.node),
	})
}

func attachesToOneNode(l *ledger, t transition) {
	if t.layer != attachLayer || t.undo {
		return
	}
	c := t.askedSince(0, false)
	if c == nil || !c.singleNode() {
		return
	}
	other := t.disk.find(attachLayer, func(s *slot) bool {
		return s != t.slot && s.standing() && (!t.inferred || s.askedSince(s.made, true) == nil)
	})
	if other != nil {
		l.file(incident{
			blame: blameDriver, cause: "a single-node volume was attached to two nodes", object: t.disk.key(), steps: []int{other.made, c.sent, l.now.N},
			message: fmt.Sprintf("The single-node volume %s is attached to both %s and %s. ControllerPublishVolume must refuse with FailedPrecondition.",
				t.disk.id, other.node, t.node),
		})
	}
}
