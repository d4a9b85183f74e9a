package assertions

import (
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/sim/trace"
)

// knownBug is a public upstream bug. Its recogniser must find the bug's cause in the trace:
// one that went by the check's name alone would hide a user's bug behind it.
type knownBug struct {
	name, check, blame string
	shows              func(*ledger, *incident) bool
}

// attachTimeout is how long the attach-detach controller waits for the attacher.
const attachTimeout = 2 * time.Minute

// knownBugs is tried in order. A new entry needs a row in docs/checks.md.
var knownBugs = []knownBug{
	{"attacher-stale-finalizer-patch", "foreign-finalizer", blameAttacher, showsStalePatch},
	{"double-delete-volume", "repeated-call", blameProvisioner, showsDoubleDelete},
	{"double-create-volume", "repeated-call", blameProvisioner, showsDoubleCreate},
	{"double-publish", "repeated-call", blameAttacher, showsDoublePublish},
	{"leak-recreate-after-delete", "volume-leak", blameProvisioner, showsRecreation},
	{"leak-timeout-restart", "volume-leak", blameProvisioner, showsForgottenCreate},
	{"adc-uncertain-multi-attach", "multi-attach", blameKubernetes, showsUncertainAttachment},
	{"adc-force-detach-mounted", "call-order", blameKubernetes, showsForceDetach},
	{"delete-before-unstage", "call-order", blameProvisioner, showsUnguardedDelete},
	{"delete-before-detach", "call-order", blameProvisioner, showsUnseenAttachment},
	{"sched-limit-before-csinode", "attach-limit", blameKubernetes, showsLateRegistration},
	{"pv-cache-resurrection", "stuck", blameKubernetes, showsGhostClaim},
}

func (l *ledger) recognise(i *incident) string {
	for _, bug := range knownBugs {
		if bug.check == l.running.Name && bug.blame == i.blame && bug.shows(l, i) {
			return bug.name
		}
	}
	return ""
}

// The attacher patched a PersistentVolume with the list of an older version, give or take its own entry.
func showsStalePatch(l *ledger, i *incident) bool {
	others := func(list []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(f string) bool { return finalizerOwner(f) == blameAttacher })
	}
	return l.now.Verb == "patch" && l.now.Object.Kind == "pv" && slices.ContainsFunc(l.finalizerHistory(l.now.Object), func(v finalizerVersion) bool {
		return slices.Equal(others(v.finalizers), others(i.finalizers))
	})
}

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

// The attacher took up the VolumeAttachment again before its cache had the status that it had written.
func showsDoublePublish(l *ledger, i *incident) bool {
	c := i.call
	if c.direction != (direction{attachLayer, false}) || c.slot.attachment == nil {
		return false
	}
	return l.lagsOwnWrite(l.firstAfter(c.slot.lastOK.heard, func(s *trace.Step) bool {
		return s.Kind == trace.APIRequest && s.Process == c.request.Process && s.Verb == "patch-status" && s.Object == c.slot.attachment.ref
	}))
}

// lagsOwnWrite reports whether a writer had its answer before its cache had the write.
func (l *ledger) lagsOwnWrite(write int) bool {
	answered := l.firstAfter(write, func(s *trace.Step) bool { return s.Kind == trace.APIReply && s.Cause == write })
	heard := l.heardOf(l.at(write).Process, write)
	return write > 0 && answered > 0 && (heard == 0 || heard > answered)
}

// The name was created again after DeleteVolume, and the old PersistentVolume was in the way of the new one.
func showsRecreation(l *ledger, i *incident) bool {
	return i.volume == nil && l.earlierDeletion(i.disk) > 0 && l.refusedAsExisting(i.disk) > 0
}

// The provisioner died between CreateVolume and saving the PersistentVolume, and the claim
// went, or found another volume, before its successor had an answer.
func showsForgottenCreate(l *ledger, i *incident) bool {
	last := i.family.lastCall((*call).creates)
	return i.volume == nil && last != nil && l.crashAfter(last.sent, last.request.Process) > 0
}

// The attach-detach controller had reason to doubt the first node: an error, a timeout or its own restart.
func showsUncertainAttachment(l *ledger, i *incident) bool {
	first, second := i.slot.attachment, i.call.slot.attachment
	if first.failed > 0 || first.deleted > 0 && l.at(second.created).Time-l.at(first.deleted).Time >= attachTimeout {
		return true
	}
	doubt := l.firstAfter(first.created, func(s *trace.Step) bool {
		return s.Process == "attach-detach" && (s.Kind == trace.Crash || s.Kind == trace.APIReply && s.Failure != nil) ||
			slices.ContainsFunc(s.Events, func(e trace.Event) bool { return strings.HasPrefix(e.Message, "AttachVolume.Attach failed") })
	})
	return doubt > 0 && doubt < second.created
}

// The mount or the attachment in question was cut off by a force detach.
func showsForceDetach(l *ledger, i *incident) bool {
	s := i.slot.disk.slotAt(attachLayer, i.slot.node, "")
	return (i.call.layer == volumeLayer || i.slot == s) && l.detachedByForce(s)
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

// A pod on the node was waiting to be scheduled before the scheduler had heard of the limit.
func showsLateRegistration(l *ledger, i *incident) bool {
	if l.at(i.registered).Setup {
		return false
	}
	heard := l.heardOf("scheduler", i.registered)
	return slices.ContainsFunc(l.pods.all, func(p *podRecord) bool { return p.Spec.NodeName == i.node && (heard == 0 || p.created < heard) })
}

// The binder heard the answer to its write of a claim only after it had heard that the claim was gone.
func showsGhostClaim(l *ledger, i *incident) bool {
	if i.volume == nil {
		return false
	}
	c := l.claimByUID(i.volume.Spec.ClaimRef)
	if c == nil || c.removed == 0 {
		return false
	}
	heard := l.heardOf("binder", c.removed)
	return heard > 0 && l.firstAfter(heard, func(s *trace.Step) bool {
		return s.Kind == trace.APIReply && s.Process == "binder" && s.Object == c.ref && s.Failure == nil && s.Cause < c.removed
	}) > 0
}
