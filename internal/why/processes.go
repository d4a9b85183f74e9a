package why

import (
	"cmp"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim/trace"
)

// isStopped reports whether a process is down or frozen.
func (e *Explainer) isStopped(process string) bool {
	return e.isDown(process) || e.state.Frozen[process]
}

func (e *Explainer) stopped(process string) link {
	if e.state.Dormant[process] && (strings.Contains(process, "resizer") || strings.Contains(process, "snapshotter")) {
		return say("%s does not run, because its driver does not have the capability", process)
	}
	for _, step := range slices.Backward(e.steps[process]) {
		if step.Kind == trace.Freeze && e.state.Frozen[process] {
			return say("%s has been frozen since %v, and nobody has thawed it", process, clock(step.Time))
		}
	}
	return e.down(process)
}

// replicasOf gives a process, and its copies in other pods.
func (e *Explainer) replicasOf(process string) []string {
	return slices.DeleteFunc([]string{process, process + "-2", process + "-3"}, func(name string) bool {
		_, known := e.state.Running[name]
		return !known && name != process
	})
}

// leaseOf is the Lease that a process competes for, if it does.
func (e *Explainer) leaseOf(process string) *coordinationv1.Lease {
	for _, step := range slices.Backward(e.steps[process]) {
		if step.Object.Kind == "lease" && step.Kind == trace.APIRequest {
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

// acting is the replica whose move it is: the leader, or else one that can take over.
func (e *Explainer) acting(process string) string {
	replicas := e.replicasOf(process)
	if len(replicas) == 1 {
		return process
	}
	able := ""
	for _, replica := range replicas {
		if e.isStopped(replica) {
			continue
		}
		if lease := e.leaseOf(replica); lease != nil && e.holderOf(lease) == replica {
			return replica
		}
		able = cmp.Or(able, replica)
	}
	return cmp.Or(able, process)
}

// standingBy tells of the Lease that keeps a process from working, if one does.
func (e *Explainer) standingBy(process string) *link {
	lease := e.leaseOf(process)
	if lease == nil || e.holderOf(lease) == process || ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return nil
	}
	// A user's controller has an identity of its own making, and shows that it leads by writing.
	if last := e.lastChange(e.refs[lease], func(_, _ metav1.Object) bool { return true }); last != nil && last.Process == process {
		return nil
	}
	status, _ := e.leaseStatus(lease)
	return new(say("it waits for %s, which %s", e.refs[lease], status).because(e.unrenewed(lease)...))
}

func (e *Explainer) leaseStatus(lease *coordinationv1.Lease) (string, bool) {
	return "is held by " + cmp.Or(e.holderOf(lease), ptr.Deref(lease.Spec.HolderIdentity, ""), "nobody"), !e.isStopped(e.holderOf(lease))
}

func (e *Explainer) unrenewed(lease *coordinationv1.Lease) (causes []link) {
	if holder := e.holderOf(lease); e.isStopped(holder) {
		causes = append(causes, e.stopped(holder))
	}
	timer := say("a standby takes over once it has seen no renewal for %ds", ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))
	if renewal := lease.Spec.RenewTime; renewal != nil && !renewal.Time.Before(trace.Epoch) {
		timer.text += "; the last was at " + clock(renewal.Sub(trace.Epoch))
	}
	return append(causes, timer)
}
