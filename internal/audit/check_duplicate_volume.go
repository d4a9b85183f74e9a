package audit

import "fmt"

var duplicateVolume = invariant{
	Check:  Check{Name: "duplicate-volume", Rule: "D1, D11", Summary: "One CreateVolume name has at most one live volume."},
	noCase: "no CreateVolume was repeated",
	served: func(l *ledger, c *call) {
		if c.creates() && !c.family.ofSnapshots() && earlierAttempt(c) > 0 {
			l.judged()
		}
	},
	effect: func(l *ledger, t transition) {
		if !t.disk.family.ofSnapshots() {
			oneDiskPerName(l, t)
		}
	},
}

func oneDiskPerName(l *ledger, t transition) {
	if t.layer != volumeLayer || t.undo {
		return
	}
	f, verb := t.disk.family, "CreateVolume"
	if f.ofSnapshots() {
		verb = "CreateSnapshot"
	}
	for _, other := range f.disks {
		if other == t.disk || other.made == 0 || other.askedSince(other.made, true) != nil {
			continue
		}
		steps := []int{other.made, l.now.N}
		if last := f.creates.askedSince(0, false); last != nil {
			steps = append(steps, earlierAttempt(last), last.sent)
		}
		l.file(incident{
			blame: blameDriver, cause: "a repeated " + verb + " made a second " + f.noun(), object: f.name, family: f, spoils: volumeLayer, steps: steps,
			message: fmt.Sprintf("%s of %s made %s while its %s still existed. A retry must resume the first attempt.",
				verb, f.name, t.disk, other),
		})
	}
}
