package audit

import "slices"

// The provisioner deleted again for a PersistentVolume whose deletion was already under way.
func showsDoubleDelete(_ *ledger, i *incident) bool {
	c := i.call
	return c.direction == direction{volumeLayer, true} && c.slot.disk.volume != nil && c.slot.disk.volume.deleted > 0
}

// The provisioner took up the claim again before its cache had the PersistentVolume that it had saved.
func showsDoubleCreate(l *ledger, i *incident) bool {
	v := l.volumes.named("", i.call.family.name)
	return i.call.creates() && v != nil && l.lagsOwnWrite(v.created)
}

// The name was created again after DeleteVolume, and the old PersistentVolume was in the way of the new one.
func showsRecreation(l *ledger, i *incident) bool {
	return i.volume == nil && l.earlierDeletion(i.disk) > 0 && l.refusedAsExisting(i.disk) > 0
}

// The provisioner died between CreateVolume and saving the PersistentVolume, and the claim
// went, or found another volume, before its successor had an answer.
func showsForgottenCreate(l *ledger, i *incident) bool {
	last := i.family.lastCall((*call).creates)
	return i.volume == nil && last != nil && l.forgetsAfter(last.sent, last.request.Process) > 0
}

// The provisioner looks only for VolumeAttachments, which this driver does not have.
func showsUnguardedDelete(l *ledger, i *incident) bool {
	d := i.family.driver
	return i.call.layer == volumeLayer && i.slot.layer&mountLayers != 0 && (!d.attaches || !l.attachRequired(d.name)) && i.slot.disk.releasedBy(i.call)
}

// The provisioner's cache had no VolumeAttachment when it learnt of the release.
func showsUnseenAttachment(l *ledger, i *incident) bool {
	k, provisioner := i.slot.disk, i.call.request.Process
	a := k.slotAt(attachLayer, i.slot.node, "").attachment
	if i.call.layer != volumeLayer || a == nil || !k.releasedBy(i.call) {
		return false
	}
	heard := l.heardOf(provisioner, a.created)
	return heard == 0 || heard > l.heardOf(provisioner, k.volume.released)
}

// releasedBy reports whether the disk's PersistentVolume had been released when a call was sent.
func (k *disk) releasedBy(c *call) bool {
	return k.volume != nil && k.volume.released > 0 && k.volume.released < c.sent
}

// CreateVolume had no definite answer when the provisioner saw that the claim had another volume.
func showsAbandonedCreate(l *ledger, i *incident) bool {
	last, c := i.family.lastCall((*call).creates), l.claimOf(i.family)
	if i.volume != nil || c == nil || c.bound == 0 || c.Spec.VolumeName == i.family.name || !l.leftInDoubt(last) {
		return false
	}
	return l.heardOf(last.request.Process, c.bound) > 0
}

// CreateVolume had no definite answer, and the provisioner cannot retry without the StorageClass.
func showsLostClass(l *ledger, i *incident) bool {
	c := l.claimOf(i.family)
	return i.volume == nil && c != nil && l.lostClass(c) && l.leftInDoubt(i.family.lastCall((*call).creates))
}

// CreateVolume had no definite answer, and the provisioner does not retry a clone whose source claim is deleted.
func showsLostSource(l *ledger, i *incident) bool {
	c := l.claimOf(i.family)
	return i.volume == nil && c != nil && l.lostSource(c) > 0 && l.leftInDoubt(i.family.lastCall((*call).creates))
}

// CreateVolume had no definite answer, and the provisioner cannot retry a restore whose snapshot is deleted.
func showsLostSnapshot(l *ledger, i *incident) bool {
	last, c := i.family.lastCall((*call).creates), l.claimOf(i.family)
	return i.volume == nil && c != nil && l.lostSnapshot(c, last) > 0 && l.leftInDoubt(last)
}

// The provisioner's retry named another source than the call that made the volume, and rightly got AlreadyExists.
func showsReplacedSource(l *ledger, i *incident) bool {
	first, last := i.disk.creator(), i.family.lastCall((*call).creates)
	return i.volume == nil && first != nil && last.refusal != nil && last.refusal.Code == "AlreadyExists" && l.sourceOf(first) != l.sourceOf(last)
}

// leftInDoubt reports whether the caller heard an error that calls for a retry.
func (l *ledger) leftInDoubt(c *call) bool {
	return c != nil && l.at(c.heard).Failure != nil && !c.isFinal(l.at(c.heard).Failure.Code)
}

// The provisioner deleted the PersistentVolume on the strength of a DeleteVolume for its namesake's volume.
func showsDeletionByName(l *ledger, i *incident) bool {
	v := i.volume
	if v == nil || !slices.ContainsFunc(l.volumes.all, func(old *volumeRecord) bool { return old.Name == v.Name && old.created < v.created }) {
		return false
	}
	asked := i.family.lastCall(func(c *call) bool { return c.direction == direction{volumeLayer, true} && c.sent < v.deleted })
	return asked != nil && asked.succeeded() && asked.request.Process == l.at(v.deleted).Process && (asked.slot.disk != i.disk || asked.sent < i.disk.made)
}

// The provisioner cleared the list because an older version had no entry but its own.
func showsClearingPatch(l *ledger, i *incident) bool {
	return l.now.Verb == "patch" && l.now.Object.Kind == "pv" && len(i.finalizers) == 0 &&
		slices.ContainsFunc(l.finalizerHistory(l.now.Object), func(v finalizerVersion) bool {
			return len(v.finalizers) == 1 && finalizerOwner(v.finalizers[0]) == blameProvisioner
		})
}
