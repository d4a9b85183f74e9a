package audit

import (
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

var specViolation = invariant{
	Check: Check{
		Name: "spec-violation", Rule: "D2-D7, D9, D10, D12, D13, D15, D17-D21, K2",
		Summary: "A driver's answers have the fields and the error codes that the CSI spec asks for.",
	},
	served: answerFollowsSpec, step: answersAreWellFormed,
	noCase: "the driver was asked nothing about a volume",
}

func answerFollowsSpec(l *ledger, c *call) {
	l.judged()
	var cause, detail string
	var spoils layers
	switch {
	case c.refusal != nil && c.refusal.Code == "Unimplemented":
		if c.isPromised() && !l.disturbed(c) {
			cause, detail = "is not implemented", "returned Unimplemented, though the driver's capabilities promise it (D20)"
		}
	case c.refusal != nil:
		cause, detail = wrongCode(l, c)
	case c.creates() && c.family.ofSnapshots():
		cause, detail = wrongSnapshot(c)
		spoils = volumeLayer
	case c.layer == growLayer:
		if size := c.answeredBytes(); size < c.requiredBytes() {
			cause, spoils = "returned too small a size", growLayer
			detail = fmt.Sprintf("returned OK with capacity_bytes %d where %d were required (D12)", size, c.requiredBytes())
		} else if inUse := c.inUseOffline(); inUse != nil && inUse.askedSince(inUse.made, true) == nil && c.hadToGrow() {
			cause = "expanded a volume in use"
			detail = "returned OK while " + inUse.String() + ". A driver that expands only OFFLINE must return FailedPrecondition (D21)"
		}
	case c.creates():
		cause, detail = wrongVolume(c)
		spoils = volumeLayer
	case c.direction == direction{attachLayer, false} && c.slot.disk.goneBefore(c.sent):
		cause, detail = "accepted a deleted volume", "returned OK for a volume that was deleted. It must return NotFound (D5)"
	}
	if cause != "" {
		l.file(incident{
			blame: blameDriver, cause: c.verb() + " " + cause, object: c.key(), family: c.family, spoils: spoils,
			message: fmt.Sprintf("%s of %s %s.", c.verb(), c.subject(), detail), steps: append(c.steps(), c.slot.changed),
		})
	}
	if c.succeeded() {
		overlapsAreGraceful(l, c)
	}
}

// isPromised reports whether the driver's capabilities bind it to serve a call.
func (c *call) isPromised() bool {
	d := c.family.driver
	switch c.layer {
	case volumeLayer:
		return d.provisions
	case attachLayer:
		return d.attaches
	case stageLayer:
		return d.stages
	case growLayer:
		return d.expands
	case nodeGrowLayer:
		return d.nodeExpands
	case modifyLayer:
		return d.modifies
	}
	return true
}

// inUseOffline gives an attachment or a mount that was there when a driver that expands only offline was asked to.
func (c *call) inUseOffline() *slot {
	if d := c.family.driver; !d.expandsOffline || d.expandsOnline {
		return nil
	}
	return c.slot.disk.find(attachLayer|mountLayers, func(s *slot) bool { return s.held() && s.made < c.sent })
}

// hadToGrow reports whether the answers so far show the volume to have been smaller than an expansion asks for.
func (c *call) hadToGrow() bool {
	created := c.family.creates.lastOK
	if created == nil || created.answeredBytes() == 0 {
		return false
	}
	return c.family.lastCall(func(other *call) bool {
		mayHaveGrown := other.layer&(growLayer|nodeGrowLayer) != 0 && other.delivered && !other.refusedFinally() &&
			(!other.succeeded() || other.requiredBytes() >= c.requiredBytes())
		return other != c && (mayHaveGrown || other.answeredBytes() >= c.requiredBytes())
	}) == nil
}

// mayNotFind reports whether a detach got the NotFound that the spec prescribes for a driver that
// cannot find the node or the volume, and will not assume that they are apart.
func (l *ledger) mayNotFind(c *call) bool {
	if c.direction != (direction{attachLayer, true}) || c.refusal.Code != "NotFound" {
		return false
	}
	node := l.node(c.slot.node)
	return c.slot.disk.gone() || node.destroyed > 0 || node.object == nil
}

// goneBefore reports whether the disk was deleted before step n, and nobody has asked for it since.
func (k *disk) goneBefore(n int) bool {
	return k.gone() && k.deleted < n && k.family.creates.askedSince(k.deleted, false) == nil
}

func wrongVolume(c *call) (cause, detail string) {
	request, volume := c.request.Request.(*csi.CreateVolumeRequest), c.created()
	size, wanted := volume.GetCapacityBytes(), request.GetCapacityRange()
	switch other := c.family.driver.byID[volume.GetVolumeId()]; {
	case volume.GetVolumeId() == "":
		return "returned no volume id", "returned OK without a volume_id (D2)"
	case other != nil && other.made > 0 && other.family != c.family && other.family.name != "" && other.askedSince(other.made, true) == nil:
		return "returned another volume's id", fmt.Sprintf("returned the id %s, which belongs to %s (D2)", other.id, other.family.name)
	case size > 0 && size < wanted.GetRequiredBytes():
		return "returned too small a volume", fmt.Sprintf("returned %d bytes where %d were required, so the provisioner deletes it (D3)", size, wanted.GetRequiredBytes())
	case wanted.GetLimitBytes() > 0 && size > wanted.GetLimitBytes():
		return "returned too large a volume", fmt.Sprintf("returned %d bytes where the limit was %d (D3)", size, wanted.GetLimitBytes())
	case request.GetVolumeContentSource() != nil && volume.GetContentSource() == nil:
		return "left out content_source", "left content_source out of its answer, so the provisioner deletes the volume (K2)"
	case !meetsTopology(volume.GetAccessibleTopology(), request.GetAccessibilityRequirements().GetRequisite()):
		return "missed the requisite topology", "returned a volume that none of the requisite topologies can reach (D3)"
	}
	return "", ""
}

func wrongSnapshot(c *call) (cause, detail string) {
	snapshot, source := c.cut(), c.request.Request.(*csi.CreateSnapshotRequest).GetSourceVolumeId()
	switch other := c.family.driver.byID[snapshot.GetSnapshotId()]; {
	case snapshot.GetSnapshotId() == "":
		return "returned no snapshot id", "returned OK without a snapshot_id (D13)"
	case other != nil && other.made > 0 && other.family != c.family && other.family.name != "" && other.askedSince(other.made, true) == nil:
		return "returned another snapshot's id", fmt.Sprintf("returned the id %s, which belongs to %s (D13)", other.id, other.family.name)
	case snapshot.GetSourceVolumeId() != source:
		return "returned another source", fmt.Sprintf("returned the source_volume_id %q for a snapshot of %s (D13)", snapshot.GetSourceVolumeId(), source)
	case snapshot.GetCreationTime() == nil:
		return "left out creation_time", "left creation_time out of its answer (D13)"
	}
	return "", ""
}

// meetsTopology lets a volume be described by coarser or finer keys than the request.
func meetsTopology(accessible, requisite []*csi.Topology) bool {
	return len(accessible) == 0 || len(requisite) == 0 || slices.ContainsFunc(accessible, func(a *csi.Topology) bool {
		return slices.ContainsFunc(requisite, func(r *csi.Topology) bool {
			for key, value := range a.GetSegments() {
				if wanted, ok := r.GetSegments()[key]; ok && wanted != value {
					return false
				}
			}
			return true
		})
	})
}

// wrongCode judges a refusal for which the spec names another answer.
func wrongCode(l *ledger, c *call) (cause, detail string) {
	code, s, d := c.refusal.Code, c.slot, c.family.driver
	if c.creates() || !c.refusedFinally() || l.provoked(c) || c.repeats() != nil {
		return "", ""
	}
	k := s.disk
	vague := code == "Internal" || code == "Unknown"
	absent := s.made == 0 && s.changed < c.sent && (d.reports&s.layer != 0 || s.possible() == nil || s.outside > s.possible().sent)
	elsewhere := k.find(attachLayer, func(other *slot) bool { return other != s && other.standing() })
	switch {
	case c.family.ofSnapshots() && (code == "NotFound" || k.gone() && vague):
		return "failed for a missing snapshot", "returned " + code + ". A snapshot that does not exist must give OK (D13)"
	case c.layer == volumeLayer && (code == "NotFound" || k.gone() && vague):
		return "failed for a missing volume", "returned " + code + ". A volume that does not exist must give OK (D4)"
	case c.layer == volumeLayer && vague && elsewhere != nil:
		return "gave the wrong code for a volume in use", "returned " + code + " while " + elsewhere.String() + ". It must return FailedPrecondition (D4)"
	case c.layer == volumeLayer, code == "PermissionDenied", code == "Unauthenticated", l.mayNotFind(c):
	case c.undo && c.layer == attachLayer && absent:
		return "failed with nothing to detach", "returned " + code + " though it is not attached to " + s.node + ". It must return OK (D6)"
	case c.undo && absent && (code != "NotFound" || k.made > 0):
		return "failed with nothing to unmount", "returned " + code + " though nothing is mounted there. It must return OK (D9)"
	case c.undo || c.layer != attachLayer || !vague || s.made > 0:
	case k.gone():
		return "gave the wrong code for a missing volume", "returned " + code + " for a volume that was deleted. It must return NotFound (D5)"
	case elsewhere != nil && c.singleNode():
		return "gave the wrong code for a volume held elsewhere", "returned " + code + " while " + elsewhere.String() + ". It must return FailedPrecondition (D5)"
	case l.isFull(d, s.node):
		return "gave the wrong code for a full node", "returned " + code + " while " + s.node + " was at its limit. It must return ResourceExhausted (D5)"
	}
	return "", ""
}

func (l *ledger) isFull(d *driverLedger, node string) bool {
	limit, attached := limitIn(l.node(node).csiNode, d.name), 0
	for _, k := range d.disks {
		if k.find(attachLayer, func(s *slot) bool { return s.node == node && s.made > 0 }) != nil {
			attached++
		}
	}
	return limit > 0 && attached >= limit
}

// overlapsAreGraceful looks back from a success at the retries that were refused meanwhile.
// Where the caller forgets on a final code, false-final-error has the case. Elsewhere the caller
// retries on any code, and the spec only recommends Aborted, so this is a warning.
func overlapsAreGraceful(l *ledger, c *call) {
	for _, retry := range c.slot.calls {
		if retry.sent <= c.sent || retry.direction != c.direction || !retry.refusedFinally() || retry.forgets(retry.refusal.Code) {
			continue
		}
		if retry.ended < c.ended && !l.disturbed(retry) && sameRequest(retry, c) {
			l.file(incident{
				blame: blameDriver, warning: true, cause: c.verb() + " gave a final code to an overlapping call",
				object: c.key(), steps: append(c.steps(), retry.steps()...),
				message: fmt.Sprintf("%s of %s returned %s while the same request was still being served. It should return Aborted (D10).",
					c.verb(), c.subject(), retry.refusal.Code),
			})
		}
	}
}
