package audit

import "fmt"

var snapshotLeak = invariant{
	Check: Check{
		Name: "snapshot-leak", Rule: "D13, O11",
		Summary: "Each snapshot that CreateSnapshot made has a VolumeSnapshotContent, or was retained on purpose, and one name has one snapshot.",
	},
	noCase: "no snapshot was made",
	effect: func(l *ledger, t transition) {
		if t.disk.family.ofSnapshots() {
			oneDiskPerName(l, t)
		}
	},
	rest: func(l *ledger) {
		for _, d := range l.drivers {
			for _, k := range d.snapshots.disks {
				if k.family.name == "" || k.aliased || l.busy(k.family) {
					continue
				}
				l.judged()
				if k.made > 0 {
					findSnapshotLeak(l, k)
				}
			}
		}
	},
}

func findSnapshotLeak(l *ledger, k *disk) {
	f, c := k.family, k.snapshot
	if c == nil {
		c = l.lastContent(func(c *contentRecord) bool { return f.isFor(c.Spec.VolumeSnapshotRef.UID) })
	}
	// While a content has no handle, its name still leads to the snapshot.
	if c != nil && (c.everRetain || c.forced || c.removed == 0 && (c.disk == nil || c.disk == k)) {
		return
	}
	i := incident{blame: blameSnapshotter, object: k.key(), family: f, disk: k, content: c, follows: volumeLayer, steps: []int{k.made}}
	if c != nil {
		i.steps = append(i.steps, c.deleted, c.removed)
	}
	i.call = k.creator()
	if i.call != nil {
		i.steps = append(i.steps, i.call.sent, i.call.heard)
	}
	var how string
	switch late, deletion := overtakenCreate(k); {
	case late != nil:
		i.blame, i.cause, i.steps = blameDriver, "a CreateSnapshot took effect after the DeleteSnapshot that followed it", append(i.steps, deletion.sent)
		i.warning = l.wasHeldBack(k)
		how = "its CreateSnapshot was still running when a later DeleteSnapshot returned OK. Answer Aborted while a call for the snapshot is under way"
	case i.call != nil && i.call.late:
		i.cause, how = "a deposed leader's CreateSnapshot came late", i.call.request.Process+" had lost its Lease when its CreateSnapshot reached the driver"
	case l.earlierDeletion(k) > 0 || k.deleted > 0:
		i.cause, how = "the snapshot was cut again after its deletion", "CreateSnapshot was called again after DeleteSnapshot"
		i.steps = append(i.steps, max(l.earlierDeletion(k), k.deleted))
	case k.snapshot != nil && c.removed > 0:
		i.cause, how = "its VolumeSnapshotContent went without the snapshot", c.ref.String()+" is gone"
		i.steps = append(i.steps, k.askedSince(k.made, true).steps()...)
	case c != nil && roleOf(l.at(l.unmarked(c, beingCreated)).Process) == blameSnapshotController:
		i.blame, i.cause = blameSnapshotController, "the mark of its unfinished creation was taken off"
		how, i.steps = c.ref.String()+" lost the annotation that keeps it until CreateSnapshot has an answer", append(i.steps, l.unmarked(c, beingCreated))
	default:
		i.cause, how = "its handle was never saved", "no VolumeSnapshotContent has its handle"
	}
	if c != nil && c.removed > 0 && len(c.Finalizers) == 0 && c.deleted == c.removed && i.blame != blameDriver {
		// The sidecar gets no say over a content that has no finalizer yet.
		if l.byUser(c.deleted) {
			return
		}
		i.blame, i.cause = blameSnapshotController, "its VolumeSnapshotContent was deleted before it had a finalizer"
		how = c.ref.String() + " was deleted before it had a finalizer"
	}
	i.message = fmt.Sprintf("Snapshot %s, made for %s, is still in the backend and nothing will delete it: %s.", k.id, f.name, how)
	l.file(i)
}
