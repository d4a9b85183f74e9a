package audit

import (
	"fmt"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

var snapshotLeak = invariant{
	Check: Check{
		Name: "snapshot-leak", Rule: "D13, O11",
		Summary: "Each snapshot that CreateSnapshot made has a VolumeSnapshotContent, or was retained on purpose, and one name has one snapshot.",
	},
	noCase: "no snapshot was made",
	transition: func(au *auditor, t state.Transition) {
		if t.Disk().CSIName().IsSnapshot() {
			oneDiskPerName(au, t)
		}
	},
	rest: func(au *auditor) {
		for d := range au.Drivers().All() {
			for disk := range d.Snapshots().Disks().All() {
				if disk.CSIName().Name() == "" || disk.Aliased() || au.HasRunningCall(disk.CSIName()) {
					continue
				}
				au.countCase()
				if disk.PresentSince() > 0 {
					findSnapshotLeak(au, disk)
				}
			}
		}
	},
}

func findSnapshotLeak(au *auditor, disk *state.Disk) {
	name, c := disk.CSIName(), disk.SnapshotContent()
	if c == nil {
		c = au.LastContent(func(c *state.SnapshotContent) bool { return name.DerivesFrom(c.Spec.VolumeSnapshotRef.UID) })
	}
	// While a content has no handle, the snapshotter can still find the snapshot by its name.
	if c != nil && (c.EverRetain() || c.FinalizerForced() || c.RemovedAt() == 0 && (c.Disk() == nil || c.Disk() == disk)) {
		return
	}
	found := violation{blame: names.Snapshotter, object: disk.Key(), csiName: name,
		disk: disk, content: c, causedBy: state.Provision, steps: []int{disk.PresentSince()}}
	if c != nil {
		found.steps = append(found.steps, c.DeletedAt(), c.RemovedAt())
	}
	found.call = disk.CreatingCall()
	if found.call != nil {
		found.steps = append(found.steps, found.call.SentAt(), found.call.RepliedAt())
	}
	var how string
	switch late, deletion := overtakenCreate(disk); {
	case late != nil:
		found.blame, found.cause = names.Driver, "a CreateSnapshot took effect after the DeleteSnapshot that followed it"
		found.steps = append(found.steps, deletion.SentAt())
		found.warning = au.wasDelayedAtPause(disk)
		how = "its CreateSnapshot was still running when a later DeleteSnapshot returned OK. " +
			"Answer Aborted while a call for the snapshot is under way"
	case found.call != nil && found.call.FromDeposedLeader():
		found.cause = "a deposed leader's CreateSnapshot came late"
		how = found.call.Request().Process + " had lost its Lease when its CreateSnapshot reached the driver"
	case au.earlierDeletion(disk) > 0 || disk.DeletedAt() > 0:
		found.cause, how = "the snapshot was cut again after its deletion", "CreateSnapshot was called again after DeleteSnapshot"
		found.steps = append(found.steps, max(au.earlierDeletion(disk), disk.DeletedAt()))
	case disk.SnapshotContent() != nil && c.RemovedAt() > 0:
		found.cause, how = "its VolumeSnapshotContent went without the snapshot", c.Ref().String()+" is gone"
		found.steps = append(found.steps, disk.LastUndoSince(disk.PresentSince()).Steps()...)
	case c != nil && names.RoleOf(au.Step(au.annotationRemovedAt(c, beingCreated)).Process) == names.SnapshotController:
		found.blame, found.cause = names.SnapshotController, "the mark of its unfinished creation was taken off"
		how = c.Ref().String() + " lost the annotation that keeps it until CreateSnapshot has an answer"
		found.steps = append(found.steps, au.annotationRemovedAt(c, beingCreated))
	default:
		found.cause, how = "its handle was never saved", "no VolumeSnapshotContent has its handle"
	}
	if c != nil && c.RemovedAt() > 0 && len(c.Finalizers) == 0 &&
		c.DeletedAt() == c.RemovedAt() && found.blame != names.Driver {
		// A content without a finalizer is removed at once, before the snapshotter can act on it.
		if au.UserTook(c.DeletedAt()) {
			return
		}
		found.blame, found.cause = names.SnapshotController, "its VolumeSnapshotContent was deleted before it had a finalizer"
		how = c.Ref().String() + " was deleted before it had a finalizer"
	}
	found.message = fmt.Sprintf("Snapshot %s, made for %s, is still in the backend and nothing will delete it: %s.",
		disk.ID(), name.Name(), how)
	au.report(found)
}
