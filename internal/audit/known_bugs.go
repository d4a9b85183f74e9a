package audit

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// knownBug is a bug in upstream Kubernetes or a sidecar. Its matches function must find the bug's cause in the trace.
// One that went by the check's name alone would hide a user's bug behind it.
type knownBug struct {
	name, check string
	blame       names.Role
	matches     func(*auditor, *violation) bool
}

// knownBugs is tried in order. A new entry needs a row in docs/checks.md, and should have a script in scenarios/testdata/findings.
var knownBugs = []knownBug{
	{"attacher-stale-finalizer-patch", "foreign-finalizer", names.Attacher, matchesStalePatch},
	{"provisioner-clears-finalizers", "foreign-finalizer", names.Provisioner, matchesClearingPatch},
	{"double-delete-volume", RepeatedCall, names.Provisioner, matchesDoubleDelete},
	{"double-create-volume", RepeatedCall, names.Provisioner, matchesDoubleCreate},
	{"double-publish", RepeatedCall, names.Attacher, matchesDoublePublish},
	{"double-modify", RepeatedCall, names.Resizer, matchesDoubleModify},
	{"deposed-leader-attach", "attachment-mismatch", names.Attacher, matchesDeposedLeader},
	{"deposed-leader-create", "volume-leak", names.Provisioner, matchesDeposedLeader},
	{"deposed-leader-snapshot", "snapshot-leak", names.Snapshotter, matchesDeposedLeader},
	{"deposed-leader-status", RepeatedCall, names.Snapshotter, matchesErasedHandle},
	{"leak-recreate-after-delete", "volume-leak", names.Provisioner, matchesRecreation},
	{"leak-timeout-restart", "volume-leak", names.Provisioner, matchesForgottenCreate},
	{"leak-bound-elsewhere", "volume-leak", names.Provisioner, matchesAbandonedCreate},
	{"leak-class-deleted", "volume-leak", names.Provisioner, matchesLostClass},
	{"leak-clone-source-deleted", "volume-leak", names.Provisioner, matchesLostSource},
	{"leak-restore-source-deleted", "volume-leak", names.Provisioner, matchesLostSnapshot},
	{"leak-source-replaced", "volume-leak", names.Provisioner, matchesReplacedSource},
	{"leak-delete-by-name", "volume-leak", names.Provisioner, matchesDeletionByName},
	{"snapshot-annotates-cache", "cache-mutated", names.SnapshotController, matchesAnnotatedCache},
	{"snapshot-unprotected-content", "snapshot-leak", names.SnapshotController, matchesUnprotectedContent},
	{"snapshot-creation-unmarked", "snapshot-leak", names.SnapshotController, matchesUnmarkedCreation},
	{"snapshot-unversioned-content", Stuck, names.SnapshotController, matchesUnversionedContent},
	{"snapshot-ghost-content", Stuck, names.SnapshotController, matchesResurrectedContent},
	{"snapshot-missed-content", Stuck, names.SnapshotController, matchesMissedContent},
	{"snapshot-mark-overwritten", Stuck, names.SnapshotController, matchesOverwrittenMark},
	{"snapshot-stale-source", Stuck, names.SnapshotController, matchesStaleSource},
	{"snapshot-siblings-deleted", Stuck, names.SnapshotController, matchesDeletedSiblings},
	{"resizer-stale-claim", Stuck, names.Resizer, matchesOverwrittenClaim},
	{"resizer-expands-in-use", "call-order", names.Resizer, matchesExpansionInUse},
	{"adc-uncertain-multi-attach", "multi-attach", names.BlameKubernetes, matchesUncertainAttachment},
	{"adc-force-detach-mounted", "call-order", names.BlameKubernetes, matchesForceDetach},
	{"delete-before-unstage", "call-order", names.Provisioner, matchesUnguardedDelete},
	{"delete-before-detach", "call-order", names.Provisioner, matchesUnseenAttachment},
	{"sched-limit-before-csinode", "attach-limit", names.BlameKubernetes, matchesLateRegistration},
	{"adc-attach-for-gone-pod", "attach-limit", names.BlameKubernetes, matchesAttachForGonePod},
	{"pv-cache-resurrection", Stuck, names.BlameKubernetes, matchesResurrectedClaim},
	{"pvc-protection-missed-pod", Stuck, names.BlameKubernetes, matchesMissedPod},
	{"vac-protection-missed-deletion", Stuck, names.BlameKubernetes, matchesMissedDeletion},
	{"adc-restart-pv-gone", Stuck, names.BlameKubernetes, matchesUnadoptedAttachment},
	{"stale-attachment", Stuck, names.BlameKubernetes, matchesStaleAttachment},
	{"adc-late-delete", "call-order", names.BlameKubernetes, matchesLateDelete},
	{"adc-overdue-detach", "call-order", names.BlameKubernetes, matchesOverdueDetach},
	{"adc-late-create", Stuck, names.BlameKubernetes, matchesLateCreate},
	{"attacher-late-patch", "attachment-mismatch", names.Attacher, matchesLatePatch},
	{"attacher-stale-list", "call-order", names.Attacher, matchesDetachOnStaleList},
	{"adc-stale-list", Stuck, names.BlameKubernetes, matchesAdoptionOnStaleList},
	{"kubelet-restart-leaks-mount", "call-order", names.BlameKubernetes, matchesRestartLeak},
	{"kubelet-restart-leaks-mount", "mount-leak", names.BlameKubernetes, matchesRestartLeak},
	{"kubelet-forgets-uncertain-mount", "call-order", names.BlameKubernetes, matchesForgottenMount},
	{"kubelet-forgets-uncertain-mount", "mount-leak", names.BlameKubernetes, matchesForgottenMount},
	{"kubelet-forgets-uncertain-mount", Stuck, names.BlameKubernetes, matchesForgottenMount},
	{"kubelet-deletes-volume-data", Stuck, names.BlameKubernetes, matchesDeletedVolumeData},
	{"kubelet-deletes-volume-data", "mount-leak", names.BlameKubernetes, matchesDeletedVolumeData},
	{"kubelet-volume-named-twice", Stuck, names.BlameKubernetes, matchesVolumeNamedTwice},
}

func (au *auditor) matchKnownBug(found *violation) *knownBug {
	for at, bug := range knownBugs {
		if bug.check == au.running.Name && bug.blame == found.blame && bug.matches(au, found) {
			return &knownBugs[at]
		}
	}
	return nil
}

// The call that created the resource came from a replica that had lost its Lease to another.
func matchesDeposedLeader(_ *auditor, found *violation) bool {
	return found.call != nil && found.call.FromDeposedLeader() && found.pv == nil
}

// cacheLagsOwnWrite reports whether a process received the reply to its write before its cache had that write.
func (au *auditor) cacheLagsOwnWrite(write int) bool {
	answered := au.FirstAfter(write, func(s *trace.Step) bool { return s.Kind == trace.APIReply && s.Cause == write })
	cached := au.CachedAt(au.Step(write).Process, write)
	return write > 0 && answered > 0 && (cached == 0 || cached > answered)
}

// lateReply returns the latest step at which a process of a role received the reply to its own write of an object,
// after its watch had already delivered a later write. It returns zero if that process has crashed since.
func (au *auditor) lateReply(role names.Role, object trace.Ref, later int) int {
	for n := au.Current().N; n > later; n-- {
		s := au.Step(n)
		if s.Kind != trace.APIReply || s.Object != object || s.Failure != nil ||
			s.Cause >= later || s.Verb == "get" || names.RoleOf(s.Process) != role {
			continue
		}
		if cached := au.CachedAt(s.Process, later); cached > 0 && cached < n && au.CrashAfter(n, s.Process) == 0 {
			return n
		}
	}
	return 0
}

// uncachedAt reports whether a process's cache lacked a write at step n.
func (au *auditor) uncachedAt(n int, process string, write int) bool {
	cached := au.CachedAt(process, write)
	return cached == 0 || cached > n
}

// lastWrite returns the step of the latest matching change of an object.
func (au *auditor) lastWrite(object *state.Lifetime, match func(before, after runtime.Object) bool) int {
	for n := object.WrittenAt(); n >= object.CreatedAt(); n-- {
		if slices.ContainsFunc(au.Step(n).Changes, func(c trace.Change) bool {
			return c.Object == object.Ref() && match(c.Before, c.After)
		}) {
			return n
		}
	}
	return 0
}
