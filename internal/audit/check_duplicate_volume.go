package audit

import (
	"fmt"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var duplicateVolume = invariant{
	Check:  Check{Name: "duplicate-volume", Rule: "D1, D11", Summary: "One CreateVolume name has at most one live volume."},
	noCase: "no CreateVolume was repeated",
	served: func(au *auditor, c *state.Call) {
		if c.Creates() && !c.CSIName().IsSnapshot() && earlierAttempt(c) > 0 {
			au.countCase()
		}
	},
	transition: func(au *auditor, t state.Transition) {
		if !t.Disk().CSIName().IsSnapshot() {
			oneDiskPerName(au, t)
		}
	},
}

func oneDiskPerName(au *auditor, t state.Transition) {
	if t.Operation() != state.Provision || t.Undo() {
		return
	}
	name, verb := t.Disk().CSIName(), "CreateVolume"
	if name.IsSnapshot() {
		verb = "CreateSnapshot"
	}
	for other := range name.Disks().All() {
		if other == t.Disk() || other.PresentSince() == 0 || other.LastUndoSince(other.PresentSince()) != nil {
			continue
		}
		steps := []int{other.PresentSince(), au.Current().N}
		if last := name.Creation().LastAttemptSince(0); last != nil {
			steps = append(steps, earlierAttempt(last), last.SentAt())
		}
		au.report(violation{
			blame: names.Driver, cause: "a repeated " + verb + " made a second " + name.Noun(),
			object: name.Name(), csiName: name, corrupts: state.Provision, steps: steps,
			message: fmt.Sprintf("%s of %s made %s while its %s still existed. A retry must resume the first attempt.",
				verb, name.Name(), t.Disk(), other),
		})
	}
}
