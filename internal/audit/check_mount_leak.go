package audit

import (
	"fmt"
	"slices"
	"strings"
)

var mountLeak = invariant{
	Check:  Check{Name: "mount-leak", Rule: "O5", Summary: "Nothing is staged or published on a node that has no pod for it."},
	noCase: "nothing was mounted on a node that is still running",
	rest: func(l *ledger) {
		for _, d := range l.drivers {
			for _, k := range d.disks {
				for _, s := range k.slots {
					if s.layer&mountLayers == 0 || s.changed == 0 || !l.node(s.node).kubelet || l.busy(k.family) {
						continue
					}
					l.judged()
					if s.standing() {
						findMountLeak(l, s)
					}
				}
			}
		}
	},
	undecided: func(d *driverLedger) string {
		if d.standsIn {
			return "has no node plugin"
		}
		if d.asked != 0 && d.asked&mountLayers == 0 {
			return "got no Node calls"
		}
		return needsNodes(d)
	},
}

func findMountLeak(l *ledger, s *slot) {
	k := s.disk
	if s.layer == targetLayer {
		// The kubelet puts the pod's UID into every target path.
		if slices.ContainsFunc(l.node(s.node).pods, func(p *podRecord) bool { return p.removed == 0 && strings.Contains(s.path, string(p.UID)) }) {
			return
		}
	} else if l.wantedOn(s.node, k) || k.find(targetLayer, func(t *slot) bool { return t.node == s.node && t.standing() }) != nil {
		return
	}
	undo := "NodeUnstageVolume"
	if s.layer == targetLayer {
		undo = "NodeUnpublishVolume"
	}
	i := incident{
		blame: blameKubernetes, cause: "the kubelet never finished " + undo, object: s.key(), family: k.family, slot: s, follows: s.layer,
		message: fmt.Sprintf("No pod there needs it, but %s, at %s.", s, s.path), steps: []int{s.made, lastAttempt(s)},
	}
	for _, p := range l.node(s.node).pods {
		if l.mayUse(p, k) || strings.Contains(s.path, string(p.UID)) {
			i.steps = append(i.steps, p.removed)
		}
	}
	if c := l.keepsRefusing(s, true); c != nil {
		i.blame, i.cause, i.follows = blameDriver, undo+" keeps failing with "+c.refusal.Code, 0
		i.message += " " + c.keepsFailing()
		i.steps = append(i.steps, c.steps()...)
	} else if crash := l.crashAfter(lastAttempt(s), "kubelet@"+s.node); crash > 0 {
		i.cause += " after a restart"
		i.steps = append(i.steps, crash)
	}
	l.file(i)
}

// lastAttempt gives the latest request to make a slot.
func lastAttempt(s *slot) int {
	if c := s.askedSince(0, false); c != nil {
		return c.sent
	}
	return s.made
}
