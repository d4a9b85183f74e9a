package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

const terminating = "Terminating"

func hasFinalizerOf(finalizers []string, role names.Role) bool {
	return slices.ContainsFunc(finalizers, func(f string) bool { return finalizerOwner(f) == role })
}

func checkAttachmentProgress(au *auditor, a *state.Attachment) {
	res := a.Resource()
	if a.RemovedAt() > 0 || res == nil || au.UserTook(a.CreatedAt()) || a.FinalizerForced() {
		return
	}
	w := stuckObject{au, a.Lifetime(), terminating, res.Disk().CSIName()}
	switch {
	case a.DeletedAt() > 0:
		if !hasFinalizerOf(a.Finalizers, names.Attacher) || w.waitsForCalls(res, true) {
			return
		}
		if a.PV().RemovedAt() > 0 && !a.PV().FinalizerForced() {
			w.reportStuck(names.Attacher, "its PersistentVolume is gone",
				a.PV().Ref().String()+" is gone, and the attacher cannot detach without it.", a.PV().RemovedAt())
		} else if a.Status.DetachError == nil {
			w.reportStuck(names.Attacher, "the attacher never finished",
				"The attacher has not detached it and taken its finalizer off.", res.LastUndoSince(a.DeletedAt()).Steps()...)
		}
	case !au.NeededOn(res.Node(), res.Disk()):
		// Until the node has unmounted the volume, the mount is the root cause. A node without a kubelet never
		// unmounts.
		mounted := res.Disk().Find(state.AnyMount, func(m *state.Resource) bool {
			return m.Node() == res.Node() && (m.IsPresent() || au.repeatedFailure(m, true) != nil)
		})
		if mounted == nil && !au.HasRunningCall(w.csiName) &&
			au.Node(res.Node()).KubeletRuns() && au.AttachRequired(a.Spec.Attacher) {
			w.status = "in place"
			cause, restart := "no pod needs it", au.CrashAfter(a.CreatedAt(), string(names.AttachDetach))
			if a.PV().RemovedAt() > 0 {
				cause += " and its PersistentVolume is gone"
			}
			w.reportStuck(names.BlameKubernetes, cause,
				fmt.Sprintf("No pod on %s needs volume %s, but nothing detaches it.", res.Node(), res.Disk().ID()),
				a.PV().RemovedAt(), restart)
		}
		for m := range res.Disk().Resources().All() {
			if m.Operation()&state.AnyMount != 0 && m.Node() == res.Node() && !m.IsPresent() {
				w.status = "in place"
				w.waitsForCalls(m, true)
			}
		}
	case !a.Status.Attached:
		w.status = "unattached"
		if !w.waitsForCalls(res, false) && a.Status.AttachError == nil && au.AttachRequired(a.Spec.Attacher) {
			w.reportStuck(names.Attacher, "the attacher never finished",
				"The attacher has neither attached it nor said why.", res.LastAttemptSince(a.CreatedAt()).Steps()...)
		}
	}
}

func checkPVProgress(au *auditor, v *state.PV) {
	if v.RemovedAt() > 0 || v.FinalizerForced() {
		return
	}
	w := stuckObject{au, v.Lifetime(), terminating, nil}
	if v.Disk() != nil {
		w.csiName = v.Disk().CSIName()
	}
	if v.Status.Phase == corev1.VolumeBound {
		if c := au.ClaimByUID(v.Spec.ClaimRef); c != nil && c.RemovedAt() > 0 {
			w.status = "Bound"
			w.reportStuck(names.BlameKubernetes, "its claim is gone",
				fmt.Sprintf("Its claim %s is gone, but it was never released.", c.Ref()), c.RemovedAt())
		}
		return
	}
	if au.AttachmentsOf(v.Name).Any(func(a *state.Attachment) bool { return a.RemovedAt() == 0 }) {
		return
	}
	if v.DeletedAt() == 0 {
		w.status = string(v.Status.Phase)
	}
	if v.AwaitsDeletion() && (v.DeletedAt() == 0 || hasFinalizerOf(v.Finalizers, names.Provisioner)) {
		if !w.waitsForCalls(v.Disk().Resource(), true) && !w.hasWarningSince(v.Disk().Calls().Last()) {
			w.reportStuck(names.Provisioner, "the provisioner never finished",
				"The provisioner has not deleted its volume and let it go.",
				append(v.Disk().LastUndoSince(0).Steps(), v.ReleasedAt())...)
		}
		return
	}
	switch {
	case v.DeletedAt() == 0:
	case hasFinalizerOf(v.Finalizers, names.PVProtection):
		w.reportStuck(names.BlameKubernetes, "pv-protection keeps its finalizer",
			"It is not bound, but kubernetes.io/pv-protection is still on it.")
	case hasFinalizerOf(v.Finalizers, names.Attacher) && v.Disk() != nil:
		w.reportStuck(names.Attacher, "the attacher keeps its finalizer",
			"It has no VolumeAttachment, but the attacher's finalizer is still on it.")
	}
}

func checkClaimProgress(au *auditor, c *state.PVC) {
	w := stuckObject{au, c.Lifetime(), terminating, nil}
	switch {
	case c.RemovedAt() > 0:
	case c.DeletedAt() > 0:
		inUse := au.UsersOf(c).Any(func(p *state.Pod) bool { return p.RemovedAt() == 0 && p.ScheduledAt() > 0 })
		if !inUse && hasFinalizerOf(c.Finalizers, names.PVCProtection) {
			w.reportStuck(names.BlameKubernetes, "pvc-protection keeps its finalizer",
				"No pod uses it, but kubernetes.io/pvc-protection is still on it.", au.lastUser(c)...)
		}
	case c.Status.Phase == corev1.ClaimPending:
		w.status = "Pending"
		checkPendingClaim(w, c)
	}
}

// lastUser returns the steps at which the latest pod to name a claim was placed and removed.
func (au *auditor) lastUser(c *state.PVC) []int {
	for p := range au.UsersOf(c).Backward() {
		if p.ScheduledAt() > 0 {
			return []int{p.ScheduledAt(), p.RemovedAt()}
		}
	}
	return nil
}

func checkPendingClaim(w stuckObject, c *state.PVC) {
	class := w.StorageClass(storagehelpers.GetPersistentVolumeClaimClass(c.PersistentVolumeClaim))
	delayed := class != nil && class.VolumeBindingMode != nil &&
		*class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	var candidates []*corev1.PersistentVolume
	for v := range w.PVs().All() {
		ours := v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID == c.UID
		if !ours && v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID != "" {
			continue
		}
		if ours && (w.UserTook(v.DeletedAt()) || w.UserTook(v.WrittenAt()) || v.FinalizerForced()) {
			return
		}
		if v.RemovedAt() == 0 && storagehelpers.CheckAccessModes(c.PersistentVolumeClaim, v.PersistentVolume) &&
			(ours || c.Spec.VolumeName == "") {
			candidates = append(candidates, v.PersistentVolume)
		}
	}
	// The only error is an invalid selector, which no volume matches.
	match, _ := storagehelpers.FindMatchingVolume(c.PersistentVolumeClaim, candidates, nil, nil, delayed, true)
	if match != nil {
		if c.Spec.VolumeName == "" || c.Spec.VolumeName == match.Name {
			w.reportStuck(names.BlameKubernetes, "a volume is ready for it",
				"pv/"+match.Name+" fits, but nothing binds them.", w.PV(match.Name).CreatedAt())
		}
		return
	}
	if class == nil || c.Spec.VolumeName != "" {
		return
	}
	d := w.DriverNamed(class.Provisioner)
	node := c.Annotations[storagehelpers.AnnSelectedNode]
	if d == nil || !d.Provisions() || delayed && (node == "" || w.Node(node).Object() == nil) {
		return
	}
	if c.Annotations[storagehelpers.AnnStorageProvisioner] != d.Name() {
		w.reportStuck(names.BlameKubernetes, "provisioning was never asked for",
			"Its class exists, but the binder has not handed it to the provisioner.")
		return
	}
	var last *state.Call
	if name := d.CSINameFor(c.UID); name != nil {
		w.csiName = name
		last = w.csiName.Calls().Last()
		if w.waitsForCalls(w.csiName.Creation(), false) {
			return
		}
		if refused := w.invalidCreation(trace.Ref{Kind: names.PV, Name: w.csiName.Name()}); refused != nil {
			w.reportStuck(names.Driver, "its volume makes an invalid PersistentVolume",
				"What CreateVolume returned cannot be saved: "+refused.Failure.Message, refused.N)
			return
		}
	}
	if w.sourceUnusable(c) {
		return
	}
	if mistake := w.mistakeIn(w.csiName, state.Provision); mistake != nil && !mistake.injected || !w.hasWarningSince(last) {
		w.reportStuck(names.Provisioner, "the provisioner never finished",
			"The provisioner has not saved a PersistentVolume for it.", last.Steps()...)
	}
}
