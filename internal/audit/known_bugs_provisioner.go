package audit

import (
	"slices"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

// The provisioner deleted again for a PersistentVolume whose deletion was already under way.
func matchesDoubleDelete(_ *auditor, found *violation) bool {
	c := found.call
	return c.Undoes(state.Provision) && c.Resource().Disk().PV() != nil && c.Resource().Disk().PV().DeletedAt() > 0
}

// The provisioner synced the claim again before its cache had the PersistentVolume that it had saved.
func matchesDoubleCreate(au *auditor, found *violation) bool {
	v := au.PV(found.call.CSIName().Name())
	return found.call.Creates() && v != nil && au.cacheLagsOwnWrite(v.CreatedAt())
}

// The name was created again after DeleteVolume, and the old PersistentVolume was in the way of the new one.
func matchesRecreation(au *auditor, found *violation) bool {
	return found.pv == nil && au.earlierDeletion(found.disk) > 0 && au.alreadyExistsAt(found.disk) > 0
}

// The provisioner died between CreateVolume and saving the PersistentVolume, and the claim
// went, or found another volume, before its successor had an answer.
func matchesForgottenCreate(au *auditor, found *violation) bool {
	last := found.csiName.LastCall((*state.Call).Creates)
	return found.pv == nil && last != nil && au.MemoryLostAfter(last.SentAt(), last.Request().Process) > 0
}

// The provisioner looks only for VolumeAttachments, which this driver does not have.
func matchesUnguardedDelete(au *auditor, found *violation) bool {
	d := found.csiName.Driver()
	return found.call.Operation() == state.Provision && found.resource.Operation()&state.AnyMount != 0 &&
		(!d.Attaches() || !au.AttachRequired(d.Name())) && found.resource.Disk().ReleasedBefore(found.call)
}

// The provisioner's cache had no VolumeAttachment when it learnt of the release.
func matchesUnseenAttachment(au *auditor, found *violation) bool {
	disk, provisioner := found.resource.Disk(), found.call.Request().Process
	a := disk.ResourceAt(state.Attach, found.resource.Node(), "").Attachment()
	if found.call.Operation() != state.Provision || a == nil || !disk.ReleasedBefore(found.call) {
		return false
	}
	cached := au.CachedAt(provisioner, a.CreatedAt())
	return cached == 0 || cached > au.CachedAt(provisioner, disk.PV().ReleasedAt())
}

// CreateVolume had no definite answer when the provisioner saw that the claim had another volume.
func matchesAbandonedCreate(au *auditor, found *violation) bool {
	last, c := found.csiName.LastCall((*state.Call).Creates), au.ClaimOf(found.csiName)
	if found.pv != nil || c == nil || c.BoundAt() == 0 ||
		c.Spec.VolumeName == found.csiName.Name() || !au.outcomeUnknown(last) {
		return false
	}
	return au.CachedAt(last.Request().Process, c.BoundAt()) > 0
}

// CreateVolume had no definite answer, and the provisioner cannot retry without the StorageClass.
func matchesLostClass(au *auditor, found *violation) bool {
	c := au.ClaimOf(found.csiName)
	return found.pv == nil && c != nil && au.classDeleted(c) && au.outcomeUnknown(found.csiName.LastCall((*state.Call).Creates))
}

// CreateVolume had no definite answer, and the provisioner does not retry a clone whose source claim is deleted.
func matchesLostSource(au *auditor, found *violation) bool {
	c := au.ClaimOf(found.csiName)
	return found.pv == nil && c != nil && au.sourceDeletedAt(c) > 0 &&
		au.outcomeUnknown(found.csiName.LastCall((*state.Call).Creates))
}

// CreateVolume had no definite answer, and the provisioner cannot retry a restore whose snapshot is deleted.
func matchesLostSnapshot(au *auditor, found *violation) bool {
	last, c := found.csiName.LastCall((*state.Call).Creates), au.ClaimOf(found.csiName)
	return found.pv == nil && c != nil && au.snapshotDeletedAt(c, last) > 0 && au.outcomeUnknown(last)
}

// The provisioner's retry named another source than the call that made the volume, and rightly got AlreadyExists.
func matchesReplacedSource(au *auditor, found *violation) bool {
	first, last := found.disk.CreatingCall(), found.csiName.LastCall((*state.Call).Creates)
	return found.pv == nil && first != nil && last.Failure() != nil &&
		last.Failure().Code == "AlreadyExists" && au.SourceOf(first) != au.SourceOf(last)
}

// outcomeUnknown reports whether the caller received an error that leaves the outcome open, and so calls for a retry.
func (au *auditor) outcomeUnknown(c *state.Call) bool {
	return c != nil && au.Step(c.RepliedAt()).Failure != nil && !c.IsFinal(au.Step(c.RepliedAt()).Failure.Code)
}

// The provisioner deleted the PersistentVolume after a DeleteVolume that was for an earlier PersistentVolume of the
// same name.
func matchesDeletionByName(au *auditor, found *violation) bool {
	v := found.pv
	if v == nil || !au.PVs().Any(func(old *state.PV) bool { return old.Name == v.Name && old.CreatedAt() < v.CreatedAt() }) {
		return false
	}
	asked := found.csiName.LastCall(func(c *state.Call) bool { return c.Undoes(state.Provision) && c.SentAt() < v.DeletedAt() })
	return asked != nil && asked.Succeeded() && asked.Request().Process == au.Step(v.DeletedAt()).Process &&
		(asked.Resource().Disk() != found.disk || asked.SentAt() < found.disk.PresentSince())
}

// The provisioner cleared the list because an older version had no entry but its own.
func matchesClearingPatch(au *auditor, found *violation) bool {
	return au.Current().Verb == "patch" && au.Current().Object.Kind == names.PV && len(found.finalizers) == 0 &&
		slices.ContainsFunc(au.finalizerHistory(au.Current().Object), func(v finalizerVersion) bool {
			return len(v.finalizers) == 1 && finalizerOwner(v.finalizers[0]) == names.Provisioner
		})
}
