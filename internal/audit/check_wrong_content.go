package audit

import (
	"fmt"
	"slices"
)

var wrongContent = invariant{
	Check:  Check{Name: "wrong-content", Rule: "D16", Summary: "A clone, a restored volume and a snapshot hold the data of their source."},
	served: holdsItsSource,
	noCase: "no snapshot, clone or restored volume was made",
	undecided: func(d *driverLedger) string {
		if d.untagged {
			return "does not report what its volumes and snapshots hold"
		}
		return ""
	},
}

func holdsItsSource(l *ledger, c *call) {
	k, source := c.result(), l.sourceOf(c)
	if k == nil || source == nil || k.made == 0 || k.content == "" {
		return
	}
	// The copy may be of any moment between the first request and its being ready.
	asked, done := k.made, l.now.N
	if first := k.creator(); first != nil {
		asked = min(asked, first.sent)
	}
	if k.ready >= k.made {
		done = k.ready
	}
	held := source.held(asked, done)
	if held[0] == "" {
		return
	}
	l.judged()
	if slices.Contains(held, k.content) {
		return
	}
	holds := fmt.Sprintf("holds %q", k.content)
	if k.content == k.id {
		holds = "is empty"
	}
	l.file(incident{
		blame: blameDriver, cause: c.verb() + " returned OK for a copy that lacks the data of its " + source.family.noun(), object: c.key(), family: c.family,
		message: fmt.Sprintf("%s of %s returned OK, but %s %s, while its source, %s, holds %q.", c.verb(), c.subject(), k, holds, source, held[0]),
		steps:   append(c.steps(), source.made, k.made),
	})
}
