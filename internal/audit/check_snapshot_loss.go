package audit

import (
	"fmt"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var snapshotLoss = invariant{
	Check: Check{Name: "snapshot-loss",
		Summary: "A snapshot is not destroyed while its VolumeSnapshot lives, and a retained one survives."},
	transition: keepsWantedSnapshots,
	noCase:     "no snapshot was deleted",
}

func keepsWantedSnapshots(au *auditor, t state.Transition) {
	disk, c := t.Disk(), t.Disk().SnapshotContent()
	if c == nil || !t.Undo() || disk.Aliased() {
		return
	}
	au.countCase()
	found := violation{blame: names.Driver, object: disk.Key(), csiName: disk.CSIName(),
		disk: disk, steps: []int{disk.PresentSince(), c.CreatedAt(), c.DeletedAt(), au.Current().N}}
	switch s := au.SnapshotOf(c); {
	case s != nil && s.DeletedAt() == 0:
		found.cause = "a snapshot was deleted while its VolumeSnapshot lived"
		found.message = fmt.Sprintf("Snapshot %s was deleted, but nobody has deleted %s, whose %s points to it.",
			disk.ID(), s.Ref(), c.Ref())
	case !c.EverDelete():
		found.cause = "a retained snapshot was deleted"
		found.message = fmt.Sprintf("Snapshot %s was deleted, though the deletion policy of %s is Retain.", disk.ID(), c.Ref())
	default:
		return
	}
	if asked := disk.LastUndoSince(0); asked != nil {
		found.blame, found.steps = blameOf(asked.Request().Process), append(found.steps, asked.SentAt())
	} else {
		found.message += " Nobody had called DeleteSnapshot."
		found.corrupts = state.Provision
	}
	au.report(found)
}
