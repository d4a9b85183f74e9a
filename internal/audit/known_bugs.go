package audit

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

// knownBug is a flaw of upstream Kubernetes. Its recogniser must find the bug's cause in the trace:
// one that went by the check's name alone would hide a user's bug behind it.
type knownBug struct {
	name, check, blame string
	shows              func(*ledger, *incident) bool
}

// knownBugs is tried in order. A new entry needs a row in docs/checks.md, and should have a script in scenarios/testdata/findings.
var knownBugs = []knownBug{
	{"attacher-stale-finalizer-patch", "foreign-finalizer", blameAttacher, showsStalePatch},
	{"provisioner-clears-finalizers", "foreign-finalizer", blameProvisioner, showsClearingPatch},
	{"double-delete-volume", "repeated-call", blameProvisioner, showsDoubleDelete},
	{"double-create-volume", "repeated-call", blameProvisioner, showsDoubleCreate},
	{"double-publish", "repeated-call", blameAttacher, showsDoublePublish},
	{"double-modify", "repeated-call", blameResizer, showsDoubleModify},
	{"deposed-leader-attach", "attachment-mismatch", blameAttacher, showsDeposedLeader},
	{"deposed-leader-create", "volume-leak", blameProvisioner, showsDeposedLeader},
	{"deposed-leader-snapshot", "snapshot-leak", blameSnapshotter, showsDeposedLeader},
	{"deposed-leader-status", "repeated-call", blameSnapshotter, showsErasedHandle},
	{"leak-recreate-after-delete", "volume-leak", blameProvisioner, showsRecreation},
	{"leak-timeout-restart", "volume-leak", blameProvisioner, showsForgottenCreate},
	{"leak-bound-elsewhere", "volume-leak", blameProvisioner, showsAbandonedCreate},
	{"leak-class-deleted", "volume-leak", blameProvisioner, showsLostClass},
	{"leak-clone-source-deleted", "volume-leak", blameProvisioner, showsLostSource},
	{"leak-restore-source-deleted", "volume-leak", blameProvisioner, showsLostSnapshot},
	{"leak-source-replaced", "volume-leak", blameProvisioner, showsReplacedSource},
	{"leak-delete-by-name", "volume-leak", blameProvisioner, showsDeletionByName},
	{"snapshot-annotates-cache", "cache-mutated", blameSnapshotController, showsAnnotatedCache},
	{"snapshot-unprotected-content", "snapshot-leak", blameSnapshotController, showsUnprotectedContent},
	{"snapshot-creation-unmarked", "snapshot-leak", blameSnapshotController, showsUnmarkedCreation},
	{"snapshot-unversioned-content", "stuck", blameSnapshotController, showsUnversionedContent},
	{"snapshot-ghost-content", "stuck", blameSnapshotController, showsGhostContent},
	{"snapshot-mark-overwritten", "stuck", blameSnapshotController, showsOverwrittenMark},
	{"snapshot-stale-source", "stuck", blameSnapshotController, showsStaleSource},
	{"snapshot-siblings-deleted", "stuck", blameSnapshotController, showsDeletedSiblings},
	{"resizer-stale-claim", "stuck", blameResizer, showsOverwrittenClaim},
	{"resizer-expands-in-use", "call-order", blameResizer, showsExpansionInUse},
	{"adc-uncertain-multi-attach", "multi-attach", blameKubernetes, showsUncertainAttachment},
	{"adc-force-detach-mounted", "call-order", blameKubernetes, showsForceDetach},
	{"delete-before-unstage", "call-order", blameProvisioner, showsUnguardedDelete},
	{"delete-before-detach", "call-order", blameProvisioner, showsUnseenAttachment},
	{"sched-limit-before-csinode", "attach-limit", blameKubernetes, showsLateRegistration},
	{"adc-attach-for-gone-pod", "attach-limit", blameKubernetes, showsAttachForGonePod},
	{"pv-cache-resurrection", "stuck", blameKubernetes, showsGhostClaim},
	{"pvc-protection-missed-pod", "stuck", blameKubernetes, showsMissedPod},
	{"adc-restart-pv-gone", "stuck", blameKubernetes, showsUnadoptedAttachment},
	{"stale-attachment", "stuck", blameKubernetes, showsStaleAttachment},
}

func (l *ledger) recognise(i *incident) *knownBug {
	for at, bug := range knownBugs {
		if bug.check == l.running.Name && bug.blame == i.blame && bug.shows(l, i) {
			return &knownBugs[at]
		}
	}
	return nil
}

// The call that made it came from a replica whose Lease another had taken.
func showsDeposedLeader(_ *ledger, i *incident) bool {
	return i.call != nil && i.call.late && i.volume == nil
}

// lagsOwnWrite reports whether a writer had its answer before its cache had the write.
func (l *ledger) lagsOwnWrite(write int) bool {
	answered := l.firstAfter(write, func(s *trace.Step) bool { return s.Kind == trace.APIReply && s.Cause == write })
	heard := l.heardOf(l.at(write).Process, write)
	return write > 0 && answered > 0 && (heard == 0 || heard > answered)
}

// lateReply gives the latest step at which a process of a role heard the answer to its own write of an
// object, when its watch had already told it of a later write. It is 0 if that process has died since.
func (l *ledger) lateReply(role string, object trace.Ref, later int) int {
	for n := l.now.N; n > later; n-- {
		s := l.at(n)
		if s.Kind != trace.APIReply || s.Object != object || s.Failure != nil || s.Cause >= later || s.Verb == "get" || roleOf(s.Process) != role {
			continue
		}
		if heard := l.heardOf(s.Process, later); heard > 0 && heard < n && l.crashAfter(n, s.Process) == 0 {
			return n
		}
	}
	return 0
}

// unheardAt reports whether a process's cache lacked a write at step n.
func (l *ledger) unheardAt(n int, process string, write int) bool {
	heard := l.heardOf(process, write)
	return heard == 0 || heard > n
}

// lastWrite gives the latest matching change in an object's life.
func (l *ledger) lastWrite(f *life, match func(before, after runtime.Object) bool) int {
	for n := f.written; n >= f.created; n-- {
		if slices.ContainsFunc(l.at(n).Changes, func(c trace.Change) bool { return c.Object == f.ref && match(c.Before, c.After) }) {
			return n
		}
	}
	return 0
}
