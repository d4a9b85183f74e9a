package audit

import "fmt"

var earlySuccess = invariant{
	Check: Check{
		Name: "early-success", Rule: "K3, D9, D11-D13",
		Summary: "An OK reply means that the backend's work is complete, and no earlier call undoes it later.",
	},
	served: okMeansDone, effect: okStaysDone, undecided: needsTruth,
	noCase: "no call that changes the backend returned OK",
}

func okMeansDone(l *ledger, c *call) {
	d, s := c.family.driver, c.slot
	if c.refusal != nil || (d.reports|growLayer|nodeGrowLayer)&c.layer == 0 {
		return
	}
	if c.layer&changeLayers == 0 || s.disk.bytes() > 0 {
		l.judged()
	}
	truth, advice := "", "return Aborted or wait"
	switch {
	case c.layer&changeLayers != 0:
		if !c.leftSmall() {
			return
		}
		truth = fmt.Sprintf("it has %s of the %s asked for", quantity(s.disk.bytes()), quantity(c.requiredBytes()))
	case c.creates():
		id := c.createdID()
		switch k := d.byID[id]; {
		case id == "" || k != nil && (k.ready > 0 || k.made > 0 && c.unready()):
			return
		case k != nil && k.made > 0:
			truth = k.String() + " is still being created"
			if c.family.ofSnapshots() {
				truth, advice = k.String()+" is not ready, though the answer has ready_to_use", "say false until it is"
			}
		case k != nil && k.deleted >= c.sent && (k.outside >= c.sent || k.askedSince(0, true) != nil):
			return
		default:
			truth = "the backend has no " + c.family.noun() + " " + id
		}
	// What changed under a running handler may have been right when the handler looked.
	case c.undo == (s.made == 0) || s.changed >= c.sent || s.outside >= c.sent || c.undo && s.layer != volumeLayer && !s.standing():
		return
	case c.undo:
		truth = "in the backend " + s.String()
	default:
		truth = "the backend has not yet made it so that " + s.String()
	}
	l.file(incident{
		blame: blameDriver, cause: c.verb() + " returned OK before the work was done", object: c.key(), family: c.family, spoils: c.layer,
		message: fmt.Sprintf("%s of %s returned OK, but %s. Kubernetes moves on after an OK; %s.", c.verb(), c.subject(), truth, advice),
		steps:   append(c.steps(), s.changed, earlierAttempt(c)), over: c.caughtUp,
	})
}

// caughtUp reports whether the backend has since done what a call's early OK had claimed.
func (c *call) caughtUp() bool {
	switch {
	case c.layer&changeLayers != 0:
		return !c.leftSmall()
	case c.creates():
		k := c.result()
		return k != nil && k.ready > 0
	}
	return c.slot.changed > c.ended
}

// earlierAttempt gives the request before c in the same slot.
func earlierAttempt(c *call) (sent int) {
	for _, other := range c.slot.calls {
		if other.delivered && other.sent < c.sent {
			sent = other.sent
		}
	}
	return sent
}

// okStaysDone catches work that lands after a later call has been answered.
func okStaysDone(l *ledger, t transition) {
	if t.inferred {
		return
	}
	f := t.disk.family
	var answered, earlier *call
	if t.layer == volumeLayer {
		if !t.undo || t.askedSince(0, true) != nil {
			return
		}
		answered = f.lastCall(func(c *call) bool { return c.createdID() == t.disk.id && c.ended >= t.made })
		earlier = f.lastCall(func(c *call) bool { return c.creates() && c != answered && c.runningAt(l.now.N) })
	} else {
		answered, earlier = t.lastOK, t.askedSince(t.changed, t.undo)
		if answered == nil || earlier == nil || answered.undo == t.undo || earlier.sent > answered.sent {
			return
		}
	}
	if answered == nil {
		return
	}
	l.file(incident{
		blame: blameDriver, cause: "earlier work undid a " + answered.verb() + " that had returned OK", object: answered.key(), family: f, spoils: t.layer,
		message: fmt.Sprintf("%s of %s returned OK, and then the driver undid it without being asked again.", answered.verb(), answered.subject()),
		steps:   append(append(earlier.steps(), answered.steps()...), l.now.N),
	})
}
