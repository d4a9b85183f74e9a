package why

import (
	"cmp"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// isStopped reports whether a process is down or frozen.
func (e *Explainer) isStopped(process string) bool {
	return e.isDown(process) || e.state.Frozen[process]
}

func (e *Explainer) stopped(process string) fact {
	if role := names.RoleOf(process); e.state.NotStarted[process] && (role == names.Resizer || role == names.Snapshotter) {
		return factf("%s does not run, because its driver does not have the capability", process)
	}
	for _, step := range slices.Backward(e.steps[process]) {
		if step.Kind == trace.Freeze && e.state.Frozen[process] {
			return factf("%s has been frozen since %v, and nobody has thawed it", process, formatTime(step.Time))
		}
	}
	return e.down(process)
}

// frozenPart says that the workers or the handlers of a process that otherwise runs are frozen, if they are.
func (e *Explainer) frozenPart(process string) []fact {
	for _, step := range slices.Backward(e.steps[process]) {
		switch step.Kind {
		case trace.Start, trace.Thaw:
			return nil
		case trace.Freeze:
			return []fact{factf("the %s of %s have been frozen since %v, and nobody has thawed them",
				step.Detail, process, formatTime(step.Time))}
		}
	}
	return nil
}

// replicasOf returns a process, and its copies in other pods.
func (e *Explainer) replicasOf(process string) []string {
	first := names.ParseProcess(process)
	replicas := []string{process, first.WithReplica(1).String(), first.WithReplica(2).String()}
	return slices.DeleteFunc(replicas, func(name string) bool {
		_, known := e.state.Running[name]
		return !known && name != process
	})
}

// leaseOf is the Lease that a process competes for, if it does.
func (e *Explainer) leaseOf(process string) *coordinationv1.Lease {
	for _, step := range slices.Backward(e.steps[process]) {
		if step.Object.Kind == names.Lease && step.Kind == trace.APIRequest {
			return get[*coordinationv1.Lease](e, step.Object.Namespace, step.Object.Name)
		}
	}
	return nil
}

// holderOf is the process that holds a Lease, and empty if it is none of the cluster's.
func (e *Explainer) holderOf(lease *coordinationv1.Lease) string {
	identity := ptr.Deref(lease.Spec.HolderIdentity, "")
	for _, step := range slices.Backward(e.changes[e.refs[lease]]) {
		if step.Process == identity || strings.HasSuffix(step.Process, "/"+identity) {
			return step.Process
		}
	}
	return ""
}

// activeReplica returns the replica that has to act: the leader, or else one that can take over.
func (e *Explainer) activeReplica(process string) string {
	replicas := e.replicasOf(process)
	if len(replicas) == 1 {
		return process
	}
	standby := ""
	for _, replica := range replicas {
		if e.isStopped(replica) {
			continue
		}
		if lease := e.leaseOf(replica); lease != nil && e.holderOf(lease) == replica {
			return replica
		}
		standby = cmp.Or(standby, replica)
	}
	return cmp.Or(standby, process)
}

// awaitedLease describes the Lease that keeps a process from working, or returns nil.
func (e *Explainer) awaitedLease(process string) *fact {
	lease := e.leaseOf(process)
	if lease == nil || e.holderOf(lease) == process || ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return nil
	}
	// A user's controller chooses its own identity, so it is recognised as the leader by having written the Lease.
	if last := e.lastChange(e.refs[lease], func(_, _ metav1.Object) bool { return true }); last != nil &&
		last.Process == process {
		return nil
	}
	status, _ := e.leaseStatus(lease)
	return new(factf("it waits for %s, which %s", e.refs[lease], status).because(e.leaseExpiry(lease)...))
}

func (e *Explainer) leaseStatus(lease *coordinationv1.Lease) (string, bool) {
	return "is held by " +
		cmp.Or(e.holderOf(lease), ptr.Deref(lease.Spec.HolderIdentity, ""), "nobody"), !e.isStopped(e.holderOf(lease))
}

func (e *Explainer) leaseExpiry(lease *coordinationv1.Lease) (causes []fact) {
	if holder := e.holderOf(lease); e.isStopped(holder) {
		causes = append(causes, e.stopped(holder))
	}
	timer := factf("a standby takes over once it has seen no renewal for %ds", ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))
	if renewal := lease.Spec.RenewTime; renewal != nil && !renewal.Time.Before(tracedata.Epoch) {
		timer.text += "; the last was at " + formatTime(renewal.Sub(tracedata.Epoch))
	}
	return append(causes, timer)
}
