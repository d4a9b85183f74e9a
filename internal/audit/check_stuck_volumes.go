package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/sim/trace"
)

const terminating = "Terminating"

func hasFinalizerOf(finalizers []string, role string) bool {
	return slices.ContainsFunc(finalizers, func(f string) bool { return finalizerOwner(f) == role })
}

func attachmentMoves(l *ledger, a *attachmentRecord) {
	s := a.slot
	if a.removed > 0 || s == nil || l.byUser(a.created) || a.forced {
		return
	}
	w := waiter{l, &a.life, terminating, s.disk.family}
	switch {
	case a.deleted > 0:
		if !hasFinalizerOf(a.Finalizers, blameAttacher) || w.waitsFor(s, true) {
			return
		}
		if a.volume.removed > 0 && !a.volume.forced {
			w.heldUp(blameAttacher, "its PersistentVolume is gone", a.volume.ref.String()+" is gone, and the attacher cannot detach without it.", a.volume.removed)
		} else if a.Status.DetachError == nil {
			w.heldUp(blameAttacher, "the attacher never finished", "The attacher has not detached it and taken its finalizer off.", s.askedSince(a.deleted, true).steps()...)
		}
	case !l.wantedOn(s.node, s.disk):
		// Until the node lets go, the mount is the root. A Node without a kubelet never does.
		mounted := s.disk.find(mountLayers, func(m *slot) bool {
			return m.node == s.node && (m.standing() || l.keepsRefusing(m, true) != nil)
		})
		if mounted == nil && !l.busy(w.family) && l.node(s.node).kubelet && l.attachRequired(a.Spec.Attacher) {
			w.state = "in place"
			cause, restart := "no pod needs it", l.crashAfter(a.created, "attach-detach")
			if a.volume.removed > 0 {
				cause += " and its PersistentVolume is gone"
			}
			w.heldUp(blameKubernetes, cause, fmt.Sprintf("No pod on %s needs volume %s, but nothing detaches it.", s.node, s.disk.id), a.volume.removed, restart)
		}
		for _, m := range s.disk.slots {
			if m.layer&mountLayers != 0 && m.node == s.node && !m.standing() {
				w.state = "in place"
				w.waitsFor(m, true)
			}
		}
	case !a.Status.Attached:
		w.state = "unattached"
		if !w.waitsFor(s, false) && a.Status.AttachError == nil && l.attachRequired(a.Spec.Attacher) {
			w.heldUp(blameAttacher, "the attacher never finished", "The attacher has neither attached it nor said why.", s.askedSince(a.created, false).steps()...)
		}
	}
}

func volumeMoves(l *ledger, v *volumeRecord) {
	if v.removed > 0 || v.forced {
		return
	}
	w := waiter{l, &v.life, terminating, nil}
	if v.disk != nil {
		w.family = v.disk.family
	}
	if v.Status.Phase == corev1.VolumeBound {
		if c := l.claimByUID(v.Spec.ClaimRef); c != nil && c.removed > 0 {
			w.state = "Bound"
			w.heldUp(blameKubernetes, "its claim is gone", fmt.Sprintf("Its claim %s is gone, but it was never released.", c.ref), c.removed)
		}
		return
	}
	if slices.ContainsFunc(l.attachmentsByVolume[v.Name], func(a *attachmentRecord) bool { return a.removed == 0 }) {
		return
	}
	if v.deleted == 0 {
		w.state = string(v.Status.Phase)
	}
	if v.awaitsDeletion() && (v.deleted == 0 || hasFinalizerOf(v.Finalizers, blameProvisioner)) {
		if !w.waitsFor(&v.disk.slot, true) && !w.explained(v.disk.calls) {
			w.heldUp(blameProvisioner, "the provisioner never finished", "The provisioner has not deleted its volume and let it go.",
				append(v.disk.askedSince(0, true).steps(), v.released)...)
		}
		return
	}
	switch {
	case v.deleted == 0:
	case hasFinalizerOf(v.Finalizers, "pv-protection"):
		w.heldUp(blameKubernetes, "pv-protection keeps its finalizer", "It is not bound, but kubernetes.io/pv-protection is still on it.")
	case hasFinalizerOf(v.Finalizers, blameAttacher) && v.disk != nil:
		w.heldUp(blameAttacher, "the attacher keeps its finalizer", "It has no VolumeAttachment, but the attacher's finalizer is still on it.")
	}
}

func (v *volumeRecord) awaitsDeletion() bool {
	if v.disk == nil || v.Status.Phase != corev1.VolumeReleased || v.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return false
	}
	d := v.disk.family.driver
	return d.provisions && v.Annotations[storagehelpers.AnnDynamicallyProvisioned] == d.name
}

func (l *ledger) claimByUID(ref *corev1.ObjectReference) *claimRecord {
	if ref == nil {
		return nil
	}
	return l.claimsByUID[ref.UID]
}

func claimMoves(l *ledger, c *claimRecord) {
	w := waiter{l, &c.life, terminating, nil}
	switch {
	case c.removed > 0:
	case c.deleted > 0:
		inUse := slices.ContainsFunc(l.usersOf(c), func(p *podRecord) bool { return p.removed == 0 && p.placed > 0 })
		if !inUse && hasFinalizerOf(c.Finalizers, "pvc-protection") {
			w.heldUp(blameKubernetes, "pvc-protection keeps its finalizer", "No pod uses it, but kubernetes.io/pvc-protection is still on it.", l.lastUser(c)...)
		}
	case c.Status.Phase == corev1.ClaimPending:
		w.state = "Pending"
		pendingClaimMoves(w, c)
	}
}

// lastUser gives the steps at which the latest pod to name a claim was placed and removed.
func (l *ledger) lastUser(c *claimRecord) []int {
	for _, p := range slices.Backward(l.usersOf(c)) {
		if p.placed > 0 {
			return []int{p.placed, p.removed}
		}
	}
	return nil
}

func pendingClaimMoves(w waiter, c *claimRecord) {
	class := w.classes[storagehelpers.GetPersistentVolumeClaimClass(c.PersistentVolumeClaim)]
	delayed := class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	var candidates []*corev1.PersistentVolume
	for _, v := range w.volumes.all {
		ours := v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID == c.UID
		if !ours && v.Spec.ClaimRef != nil && v.Spec.ClaimRef.UID != "" {
			continue
		}
		if ours && (w.byUser(v.deleted) || w.byUser(v.written) || v.forced) {
			return
		}
		if v.removed == 0 && storagehelpers.CheckAccessModes(c.PersistentVolumeClaim, v.PersistentVolume) && (ours || c.Spec.VolumeName == "") {
			candidates = append(candidates, v.PersistentVolume)
		}
	}
	// An error is a bad selector, which nothing satisfies.
	if match, _ := storagehelpers.FindMatchingVolume(c.PersistentVolumeClaim, candidates, nil, nil, delayed, true); match != nil {
		if c.Spec.VolumeName == "" || c.Spec.VolumeName == match.Name {
			w.heldUp(blameKubernetes, "a volume is ready for it", "pv/"+match.Name+" fits, but nothing binds them.", w.volumes.named("", match.Name).created)
		}
		return
	}
	if class == nil || c.Spec.VolumeName != "" {
		return
	}
	d := w.driverNamed(class.Provisioner)
	if node := c.Annotations[storagehelpers.AnnSelectedNode]; d == nil || !d.provisions || delayed && (node == "" || w.node(node).object == nil) {
		return
	}
	if c.Annotations[storagehelpers.AnnStorageProvisioner] != d.name {
		w.heldUp(blameKubernetes, "provisioning was never asked for", "Its class exists, but the binder has not handed it to the provisioner.")
		return
	}
	var calls []*call
	if at := slices.IndexFunc(d.families, func(f *family) bool { return f.isFor(c.UID) }); at >= 0 {
		w.family = d.families[at]
		calls = w.family.calls
		if w.waitsFor(&w.family.creates, false) {
			return
		}
		if refused := w.refusedCreation(trace.Ref{Kind: "pv", Name: w.family.name}); refused != nil {
			w.heldUp(blameDriver, "its volume makes an invalid PersistentVolume", "What CreateVolume returned cannot be saved: "+refused.Failure.Message, refused.N)
			return
		}
	}
	if w.sourceUnusable(c) {
		return
	}
	if mistake := w.family.mistakeIn(volumeLayer); mistake != nil && !mistake.injected || !w.explained(calls) {
		var steps []int
		if len(calls) > 0 {
			steps = calls[len(calls)-1].steps()
		}
		w.heldUp(blameProvisioner, "the provisioner never finished", "The provisioner has not saved a PersistentVolume for it.", steps...)
	}
}
