package assertions

import "github.com/csisim/csisim/sim/trace"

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
	{"deposed-leader-attach", "attachment-mismatch", blameAttacher, showsDeposedLeader},
	{"deposed-leader-create", "volume-leak", blameProvisioner, showsDeposedLeader},
	{"leak-recreate-after-delete", "volume-leak", blameProvisioner, showsRecreation},
	{"leak-timeout-restart", "volume-leak", blameProvisioner, showsForgottenCreate},
	{"leak-bound-elsewhere", "volume-leak", blameProvisioner, showsAbandonedCreate},
	{"leak-class-deleted", "volume-leak", blameProvisioner, showsLostClass},
	{"leak-clone-source-deleted", "volume-leak", blameProvisioner, showsLostSource},
	{"leak-delete-by-name", "volume-leak", blameProvisioner, showsDeletionByName},
	{"snapshot-annotates-cache", "cache-mutated", blameSnapshotController, showsAnnotatedCache},
	{"adc-uncertain-multi-attach", "multi-attach", blameKubernetes, showsUncertainAttachment},
	{"adc-force-detach-mounted", "call-order", blameKubernetes, showsForceDetach},
	{"delete-before-unstage", "call-order", blameProvisioner, showsUnguardedDelete},
	{"delete-before-detach", "call-order", blameProvisioner, showsUnseenAttachment},
	{"sched-limit-before-csinode", "attach-limit", blameKubernetes, showsLateRegistration},
	{"adc-attach-for-gone-pod", "attach-limit", blameKubernetes, showsAttachForGonePod},
	{"pv-cache-resurrection", "stuck", blameKubernetes, showsGhostClaim},
	{"pvc-protection-missed-pod", "stuck", blameKubernetes, showsMissedPod},
	{"adc-restart-pv-gone", "stuck", blameKubernetes, showsUnadoptedAttachment},
}

func (l *ledger) recognise(i *incident) string {
	for _, bug := range knownBugs {
		if bug.check == l.running.Name && bug.blame == i.blame && bug.shows(l, i) {
			return bug.name
		}
	}
	return ""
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
