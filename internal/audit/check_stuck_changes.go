package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim/trace"
)

func (c *claimRecord) growing() bool {
	has := c.Status.Capacity.Storage()
	return c.Status.Phase == corev1.ClaimBound && !has.IsZero() && c.Spec.Resources.Requests.Storage().Cmp(*has) > 0
}

func (c *claimRecord) modifying() bool {
	wanted := ptr.Deref(c.Spec.VolumeAttributesClassName, "")
	return c.Status.Phase == corev1.ClaimBound && wanted != "" && wanted != ptr.Deref(c.Status.CurrentVolumeAttributesClassName, "")
}

// changedClaimMoves judges the expansion and the modification of a claim.
func changedClaimMoves(l *ledger, c *claimRecord) {
	v := l.volumes.named("", c.Spec.VolumeName)
	if c.deleted > 0 || v == nil || v.deleted > 0 || v.disk == nil || v.disk.gone() {
		return
	}
	k, d := v.disk, v.disk.family.driver
	var refused []int
	if c.growing() {
		refused = l.conflictsSince(c.written, blameResizer, c.ref)
	}
	if len(refused) > 1 {
		// No Warning or status excuses this, since the resizer cannot have seen the claim as it is.
		waiter{l, &c.life, "smaller than its request", k.family}.heldUp(blameResizer, "the resizer's writes keep conflicting",
			"Nothing changes it any more, but each of the resizer's writes gets Conflict.", refused[0], refused[len(refused)-1])
	} else if c.growing() && (d.expands || d.nodeExpands) {
		w := waiter{l, &c.life, "smaller than its request", k.family}
		switch c.Status.AllocatedResourceStatuses[corev1.ResourceStorage] {
		case corev1.PersistentVolumeClaimControllerResizeInfeasible, corev1.PersistentVolumeClaimNodeResizeInfeasible:
		case corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimNodeResizeInProgress:
			w.waitsForNode(c, k)
		default:
			w.waitsForResizer(k.slotAt(growLayer, "", ""), "expanded")
		}
	}
	if !c.modifying() || !d.modifies {
		return
	}
	class, status := l.attributeClasses.named("", *c.Spec.VolumeAttributesClassName), c.Status.ModifyVolumeStatus
	if class != nil && class.deleted == 0 && class.DriverName == d.name && (status == nil || status.Status != corev1.PersistentVolumeClaimModifyVolumeInfeasible) {
		waiter{l, &c.life, "unmodified", k.family}.waitsForResizer(k.slotAt(modifyLayer, "", ""), "modified")
	}
}

// conflictsSince gives a role's last requests about an object, if they met a real Conflict and it has had no news since.
func (l *ledger) conflictsSince(n int, role string, object trace.Ref) (refused []int) {
	for n++; n <= l.now.N; n++ {
		switch s := l.at(n); {
		case s.Kind != trace.Crash && s.Object != object, roleOf(s.Process) != role:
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

func (w waiter) waitsForResizer(s *slot, done string) {
	if !w.waitsFor(s, false) && !w.explained(s.calls) {
		w.heldUp(blameResizer, "the resizer never finished", "The resizer has neither "+done+" its volume nor said why.", s.askedSince(0, false).steps()...)
	}
}

// waitsForNode judges the node's part of an expansion, which needs a pod that can write to the volume.
func (w waiter) waitsForNode(c *claimRecord, k *disk) {
	var idle *podRecord
	for _, p := range w.usersOf(c) {
		if p.ended > 0 || p.Status.Phase != corev1.PodRunning || p.restarting() || !w.node(p.Spec.NodeName).kubelet {
			continue
		}
		readOnly := k.volume.Spec.CSI.ReadOnly || slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == c.Name && v.PersistentVolumeClaim.ReadOnly
		})
		s := k.slotAt(nodeGrowLayer, p.Spec.NodeName, "")
		if readOnly || w.waitsFor(s, false) || (waiter{ledger: w.ledger, life: &p.life}).explained(s.calls) {
			return
		}
		idle = p
	}
	if idle != nil && k.family.driver.nodeExpands {
		w.heldUp(blameKubernetes, "the kubelet never finished", fmt.Sprintf("%s runs on it, but the kubelet has not expanded it.", idle.ref), idle.placed)
	}
}

func attributeClassMoves(l *ledger, class *attributeClassRecord) {
	if class.deleted == 0 || class.removed > 0 || !hasFinalizerOf(class.Finalizers, "vac-protection") {
		return
	}
	is := func(name *string) bool { return ptr.Deref(name, "") == class.Name }
	if slices.ContainsFunc(l.volumes.all, func(v *volumeRecord) bool { return v.removed == 0 && is(v.Spec.VolumeAttributesClassName) }) ||
		slices.ContainsFunc(l.claims.all, func(c *claimRecord) bool {
			target := c.Status.ModifyVolumeStatus
			return c.removed == 0 && (is(c.Spec.VolumeAttributesClassName) || is(c.Status.CurrentVolumeAttributesClassName) ||
				target != nil && is(&target.TargetVolumeAttributesClassName))
		}) {
		return
	}
	waiter{l, &class.life, terminating, nil}.heldUp(blameKubernetes, "vac-protection keeps its finalizer",
		"No claim or volume names it, but kubernetes.io/vac-protection is still on it.")
}
