package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// checkResizeProgress judges the expansion and the modification of a claim.
func checkResizeProgress(au *auditor, c *state.PVC) {
	v := au.PV(c.Spec.VolumeName)
	if c.DeletedAt() > 0 || v == nil || v.DeletedAt() > 0 || v.Disk() == nil || v.Disk().IsDeleted() {
		return
	}
	disk, d := v.Disk(), v.Disk().CSIName().Driver()
	var refused []int
	if c.IsExpanding() {
		refused = au.conflictsSince(c.WrittenAt(), names.Resizer, c.Ref())
	}
	if len(refused) > 1 {
		// No Warning or status excuses this, since the resizer cannot have seen the claim as it is.
		stuckObject{au, c.Lifetime(), "smaller than its request",
			disk.CSIName()}.reportStuck(names.Resizer, "the resizer's writes keep conflicting",
			"Nothing changes it any more, but each of the resizer's writes gets Conflict.", refused[0], refused[len(refused)-1])
	} else if c.IsExpanding() && (d.Expands() || d.NodeExpands()) {
		w := stuckObject{au, c.Lifetime(), "smaller than its request", disk.CSIName()}
		switch c.Status.AllocatedResourceStatuses[corev1.ResourceStorage] {
		case corev1.PersistentVolumeClaimControllerResizeInfeasible, corev1.PersistentVolumeClaimNodeResizeInfeasible:
		case corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimNodeResizeInProgress:
			w.checkNodeExpansion(c, disk)
		default:
			w.checkResizer(disk.ResourceAt(state.ControllerExpand, "", ""), "expanded")
		}
	}
	if !c.IsModifying() || !d.Modifies() {
		return
	}
	class, status := au.AttributesClass(*c.Spec.VolumeAttributesClassName), c.Status.ModifyVolumeStatus
	if class != nil && class.DeletedAt() == 0 && class.DriverName == d.Name() &&
		(status == nil || status.Status != corev1.PersistentVolumeClaimModifyVolumeInfeasible) {
		stuckObject{au, c.Lifetime(), "unmodified",
			disk.CSIName()}.checkResizer(disk.ResourceAt(state.Modify, "", ""), "modified")
	}
}

// conflictsSince returns the latest requests of a role about an object, if they failed with a Conflict that was not
// injected, and no watch event or restart has refreshed its cache since.
func (au *auditor) conflictsSince(n int, role names.Role, object trace.Ref) (refused []int) {
	for n++; n <= au.Current().N; n++ {
		switch s := au.Step(n); {
		case s.Kind != trace.Crash && s.Object != object, names.RoleOf(s.Process) != role:
		case s.Kind == trace.Crash || s.Kind == trace.Watch && s.Object == object:
			refused = nil
		case s.Kind != trace.APIRequest || s.Object != object || s.Fault:
		case s.Failure == nil:
			refused = nil
		case s.Failure.Code == "Conflict":
			refused = append(refused, n)
		}
	}
	return refused
}

func (w stuckObject) checkResizer(res *state.Resource, done string) {
	if !w.waitsForCalls(res, false) && !w.hasWarningSince(res.Calls().Last()) {
		w.reportStuck(names.Resizer, "the resizer never finished",
			"The resizer has neither "+done+" its volume nor said why.", res.LastAttemptSince(0).Steps()...)
	}
}

// checkNodeExpansion judges the node's part of an expansion, which needs a pod that can write to the volume.
func (w stuckObject) checkNodeExpansion(c *state.PVC, disk *state.Disk) {
	var idle *state.Pod
	for p := range w.UsersOf(c).All() {
		if p.EndedAt() > 0 || p.Status.Phase != corev1.PodRunning ||
			p.IsRestarting() || !w.Node(p.Spec.NodeName).KubeletRuns() {
			continue
		}
		readOnly := disk.PV().Spec.CSI.ReadOnly || slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil &&
				v.PersistentVolumeClaim.ClaimName == c.Name && v.PersistentVolumeClaim.ReadOnly
		})
		res := disk.ResourceAt(state.NodeExpand, p.Spec.NodeName, "")
		if readOnly || w.waitsForCalls(res, false) ||
			(stuckObject{auditor: w.auditor, Lifetime: p.Lifetime()}).hasWarningSince(res.Calls().Last()) {
			return
		}
		idle = p
	}
	if idle != nil && disk.CSIName().Driver().NodeExpands() {
		w.reportStuck(names.BlameKubernetes, "the kubelet never finished",
			fmt.Sprintf("%s runs on it, but the kubelet has not expanded it.", idle.Ref()), idle.ScheduledAt())
	}
}

func checkAttributesClassProgress(au *auditor, class *state.AttributesClass) {
	if class.DeletedAt() == 0 || class.RemovedAt() > 0 || !hasFinalizerOf(class.Finalizers, names.VACProtection) {
		return
	}
	is := func(name *string) bool { return ptr.Deref(name, "") == class.Name }
	if au.PVs().Any(func(v *state.PV) bool { return v.RemovedAt() == 0 && is(v.Spec.VolumeAttributesClassName) }) ||
		au.PVCs().Any(func(c *state.PVC) bool {
			target := c.Status.ModifyVolumeStatus
			return c.RemovedAt() == 0 &&
				(is(c.Spec.VolumeAttributesClassName) || is(c.Status.CurrentVolumeAttributesClassName) ||
					target != nil && is(&target.TargetVolumeAttributesClassName))
		}) {
		return
	}
	stuckObject{au, class.Lifetime(), terminating, nil}.reportStuck(names.BlameKubernetes, "vac-protection keeps its finalizer",
		"No claim or volume names it, but kubernetes.io/vac-protection is still on it.")
}
