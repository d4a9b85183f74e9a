package audit

import "fmt"

var snapshotLoss = invariant{
	Check:  Check{Name: "snapshot-loss", Summary: "A snapshot is not destroyed while its VolumeSnapshot lives, and a retained one survives."},
	effect: keepsWantedSnapshots,
	noCase: "no snapshot was deleted",
}

func keepsWantedSnapshots(l *ledger, t transition) {
	k, c := t.disk, t.disk.snapshot
	if c == nil || !t.undo || k.aliased {
		return
	}
	l.judged()
	i := incident{blame: blameDriver, object: k.key(), family: k.family, disk: k, steps: []int{k.made, c.created, c.deleted, l.now.N}}
	switch s := l.snapshotOf(c); {
	case s != nil && s.deleted == 0:
		i.cause = "a snapshot was deleted while its VolumeSnapshot lived"
		i.message = fmt.Sprintf("Snapshot %s was deleted, but nobody has deleted %s, whose %s points to it.", k.id, s.ref, c.ref)
	case !c.everDelete:
		i.cause = "a retained snapshot was deleted"
		i.message = fmt.Sprintf("Snapshot %s was deleted, though the deletion policy of %s is Retain.", k.id, c.ref)
	default:
		return
	}
	if asked := k.askedSince(0, true); asked != nil {
		i.blame, i.steps = blameOf(asked.request.Process), append(i.steps, asked.sent)
	} else {
		i.message += " Nobody had called DeleteSnapshot."
		i.spoils = volumeLayer
	}
	l.file(i)
}
