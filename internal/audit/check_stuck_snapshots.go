package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	beingCreated = "snapshot.storage.kubernetes.io/volumesnapshot-being-created"
	beingDeleted = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
)

func contentMoves(l *ledger, c *contentRecord) {
	d := l.driverNamed(c.Spec.Driver)
	if c.removed > 0 || c.forced || d == nil || !d.snapshots.provisions {
		return
	}
	w := waiter{l, &c.life, "unready", &family{driver: d.snapshots}}
	if c.disk != nil {
		w.family = c.disk.family
	} else if at := slices.IndexFunc(d.snapshots.families, func(f *family) bool { return f.isFor(c.Spec.VolumeSnapshotRef.UID) }); at >= 0 {
		w.family = d.snapshots.families[at]
	}
	if c.deleted > 0 {
		w.state = terminating
	}
	switch s := l.snapshotOf(c); {
	case c.Spec.Source.VolumeHandle != nil && !c.ready() && (c.deleted == 0 || metav1.HasAnnotation(c.ObjectMeta, beingCreated)):
		unreadyContentMoves(w)
	case c.deleted == 0 || !slices.Contains(c.Finalizers, contentFinalizer):
	case metav1.HasAnnotation(c.ObjectMeta, beingDeleted) || c.Spec.VolumeSnapshotRef.UID == "":
		if (c.disk == nil || !w.waitsFor(&c.disk.slot, true)) && !w.explained(w.family.calls) {
			w.heldUp(blameSnapshotter, "the snapshotter never finished", "The snapshotter has not dealt with its snapshot and taken its finalizer off.")
		}
	case s == nil && !l.byUser(c.created):
		w.heldUp(blameSnapshotController, "it is not marked as being deleted",
			"Its VolumeSnapshot is gone, but it lacks the annotation that lets the snapshotter release it.")
	}
}

func unreadyContentMoves(w waiter) {
	if w.waitsFor(&w.family.creates, false) || w.explained(w.family.calls) {
		return
	}
	last := w.family.lastCall((*call).creates)
	if last != nil && last.unready() {
		// A backend may take as long as it likes, and the snapshotter polls ever more rarely.
		switch k := last.result(); {
		case k == nil || k.ready == 0 || w.now.Time-w.at(k.ready).Time < hung:
			return
		case k.ready < last.sent:
			w.heldUp(blameDriver, "CreateSnapshot never says that it is ready",
				fmt.Sprintf("Snapshot %s is ready, but CreateSnapshot still answers with ready_to_use false.", k.id), k.ready, last.sent, last.ended)
			return
		}
	}
	w.heldUp(blameSnapshotter, "the snapshotter never finished", "The snapshotter has neither made it ready nor said why.", last.steps()...)
}

func snapshotMoves(l *ledger, s *snapshotRecord) {
	if s.removed > 0 || s.forced {
		return
	}
	w := waiter{l, &s.life, terminating, nil}
	c := l.contentOf(s)
	switch {
	case s.deleted > 0:
		switch {
		case l.beingCopied("VolumeSnapshot", s.Namespace, s.Name):
		case hasFinalizerOf(s.Finalizers, blameProvisioner):
			w.heldUp(blameProvisioner, "the provisioner keeps its finalizer", "No claim waits to be restored from it, but the provisioner's finalizer is still on it.")
		case hasFinalizerOf(s.Finalizers, blameSnapshotController) && (c == nil || c.deleted == 0 || c.removed > 0):
			w.heldUp(blameSnapshotController, "the snapshot controller keeps its finalizer", "Nothing needs it, but the snapshot controller has not let it go.")
		}
	case s.ready():
	case c != nil:
		w.state = "unready"
		if c.ready() && c.deleted == 0 && !l.byUser(c.written) {
			w.heldUp(blameSnapshotController, "its content is ready", c.ref.String()+" is ready, but the snapshot controller has not passed that on.", c.written)
		}
	default:
		// The controller has a Warning for a claim or a class that will not do.
		claim := l.claims.named(s.Namespace, ptr.Deref(s.Spec.Source.PersistentVolumeClaimName, ""))
		if claim == nil || claim.deleted > 0 || claim.Status.Phase != corev1.ClaimBound || w.explained(nil) {
			return
		}
		if v := l.volumes.named("", claim.Spec.VolumeName); v != nil && v.disk != nil && v.disk.family.driver.snapshots.provisions {
			w.state = "unready"
			w.heldUp(blameSnapshotController, "no content is made", "Its claim is bound, but it has no VolumeSnapshotContent.", claim.bound)
		}
	}
}

// beingCopied reports whether a Pending claim names an object as its source.
func (l *ledger) beingCopied(kind, namespace, name string) bool {
	return slices.ContainsFunc(l.claims.all, func(c *claimRecord) bool {
		from := c.Spec.DataSource
		return c.removed == 0 && c.Status.Phase == corev1.ClaimPending && c.Namespace == namespace && from != nil && from.Kind == kind && from.Name == name
	})
}

// sourceUnusable reports whether what a claim is to be a copy of is missing, going or unfinished.
func (l *ledger) sourceUnusable(c *claimRecord) bool {
	switch from := c.Spec.DataSource; {
	case from == nil:
		return c.Spec.DataSourceRef != nil
	case from.Kind == "VolumeSnapshot":
		s := l.snapshots.named(c.Namespace, from.Name)
		return s == nil || s.deleted > 0 || !s.ready()
	case from.Kind == "PersistentVolumeClaim":
		source := l.claims.named(c.Namespace, from.Name)
		return source == nil || source.deleted > 0 || source.Status.Phase != corev1.ClaimBound
	}
	// Any other kind is for a populator.
	return true
}

// sourceClaimMoves judges the finalizers that keep a deleted claim for its copies.
func sourceClaimMoves(l *ledger, c *claimRecord) {
	if c.deleted == 0 || c.removed > 0 {
		return
	}
	w := waiter{l, &c.life, terminating, nil}
	if hasFinalizerOf(c.Finalizers, blameProvisioner) && !l.beingCopied("PersistentVolumeClaim", c.Namespace, c.Name) {
		w.heldUp(blameProvisioner, "the provisioner keeps its finalizer", "No clone of it is pending, but the provisioner's cloning protection is still on it.")
	}
	var steps []int
	for _, s := range l.snapshots.all {
		if s.isOf(c) {
			if s.removed == 0 && !s.ready() {
				return
			}
			steps = []int{s.created, s.written}
		}
	}
	if hasFinalizerOf(c.Finalizers, blameSnapshotController) {
		w.heldUp(blameSnapshotController, "the snapshot controller keeps its finalizer",
			"No snapshot of it is under way, but the snapshot controller's finalizer is still on it.", steps...)
	}
}
