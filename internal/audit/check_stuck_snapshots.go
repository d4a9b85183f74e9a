package audit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

const (
	beingCreated = "snapshot.storage.kubernetes.io/volumesnapshot-being-created"
	beingDeleted = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
)

func checkContentProgress(au *auditor, c *state.SnapshotContent) {
	d := au.DriverNamed(c.Spec.Driver)
	if c.RemovedAt() > 0 || c.FinalizerForced() || d == nil || !d.Snapshots().Provisions() {
		return
	}
	w := stuckObject{au, c.Lifetime(), "unready", d.Snapshots().EmptyCSIName()}
	if c.Disk() != nil {
		w.csiName = c.Disk().CSIName()
	} else if name := d.Snapshots().CSINameFor(c.Spec.VolumeSnapshotRef.UID); name != nil {
		w.csiName = name
	}
	if c.DeletedAt() > 0 {
		w.status = terminating
	}
	switch s := au.SnapshotOf(c); {
	case c.Spec.Source.VolumeHandle != nil && !c.Ready() &&
		(c.DeletedAt() == 0 || metav1.HasAnnotation(c.ObjectMeta, beingCreated)):
		checkUnreadyContent(w)
	case c.DeletedAt() == 0 || !slices.Contains(c.Finalizers, contentFinalizer):
	case metav1.HasAnnotation(c.ObjectMeta, beingDeleted) || c.Spec.VolumeSnapshotRef.UID == "":
		if (c.Disk() == nil || !w.waitsForCalls(c.Disk().Resource(), true)) && !w.hasWarningSince(w.csiName.Calls().Last()) {
			w.reportStuck(names.Snapshotter, "the snapshotter never finished",
				"The snapshotter has not dealt with its snapshot and taken its finalizer off.")
		}
	case s == nil && !au.UserTook(c.CreatedAt()):
		w.reportStuck(names.SnapshotController, "it is not marked as being deleted",
			"Its VolumeSnapshot is gone, but it lacks the annotation that lets the snapshotter release it.")
	}
}

func checkUnreadyContent(w stuckObject) {
	if w.waitsForCalls(w.csiName.Creation(), false) || w.hasWarningSince(w.csiName.Calls().Last()) {
		return
	}
	last := w.csiName.LastCall((*state.Call).Creates)
	if last != nil && last.ReturnedUnready() {
		// A backend may take as long as it likes, and the snapshotter polls ever more rarely.
		switch disk := last.Result(); {
		case disk == nil || disk.ReadyAt() == 0 || w.Current().Time-w.Step(disk.ReadyAt()).Time < hangTimeout:
			return
		case disk.ReadyAt() < last.SentAt():
			w.reportStuck(names.Driver, "CreateSnapshot never says that it is ready",
				fmt.Sprintf("Snapshot %s is ready, but CreateSnapshot still answers with ready_to_use false.", disk.ID()),
				disk.ReadyAt(), last.SentAt(), last.EndedAt())
			return
		}
	}
	w.reportStuck(names.Snapshotter, "the snapshotter never finished",
		"The snapshotter has neither made it ready nor said why.", last.Steps()...)
}

func checkSnapshotProgress(au *auditor, s *state.Snapshot) {
	if s.RemovedAt() > 0 || s.FinalizerForced() {
		return
	}
	w := stuckObject{au, s.Lifetime(), terminating, nil}
	c := au.ContentOf(s)
	switch {
	case s.DeletedAt() > 0:
		switch {
		case au.beingCopied("VolumeSnapshot", s.Namespace, s.Name):
		case hasFinalizerOf(s.Finalizers, names.Provisioner):
			w.reportStuck(names.Provisioner, "the provisioner keeps its finalizer",
				"No claim waits to be restored from it, but the provisioner's finalizer is still on it.")
		case hasFinalizerOf(s.Finalizers, names.SnapshotController) && (c == nil || c.DeletedAt() == 0 || c.RemovedAt() > 0):
			w.reportStuck(names.SnapshotController, "the snapshot controller keeps its finalizer",
				"Nothing needs it, but the snapshot controller has not let it go.")
		}
	case s.Ready():
	case c != nil:
		w.status = "unready"
		if c.Ready() && c.DeletedAt() == 0 && !au.UserTook(c.WrittenAt()) {
			w.reportStuck(names.SnapshotController, "its content is ready",
				c.Ref().String()+" is ready, but the snapshot controller has not passed that on.", c.WrittenAt())
		}
	default:
		// The snapshot controller records a Warning if the claim or the class is unsuitable.
		claim := au.PVC(s.Namespace, ptr.Deref(s.Spec.Source.PersistentVolumeClaimName, ""))
		if claim == nil || claim.DeletedAt() > 0 || claim.Status.Phase != corev1.ClaimBound || w.hasWarningSince(nil) {
			return
		}
		if v := au.PV(claim.Spec.VolumeName); v != nil && v.Disk() != nil &&
			v.Disk().CSIName().Driver().Snapshots().Provisions() {
			w.status = "unready"
			w.reportStuck(names.SnapshotController, "no content is made",
				"Its claim is bound, but it has no VolumeSnapshotContent.", claim.BoundAt())
		}
	}
}

// beingCopied reports whether a Pending claim names an object as its source.
func (au *auditor) beingCopied(kind, namespace, name string) bool {
	return au.PVCs().Any(func(c *state.PVC) bool {
		from := c.Spec.DataSource
		return c.RemovedAt() == 0 && c.Status.Phase == corev1.ClaimPending &&
			c.Namespace == namespace && from != nil && from.Kind == kind && from.Name == name
	})
}

// sourceUnusable reports whether a claim's data source is missing, deleted or not ready.
func (au *auditor) sourceUnusable(c *state.PVC) bool {
	switch from := c.Spec.DataSource; {
	case from == nil:
		return c.Spec.DataSourceRef != nil
	case from.Kind == "VolumeSnapshot":
		s := au.VolumeSnapshot(c.Namespace, from.Name)
		return s == nil || s.DeletedAt() > 0 || !s.Ready()
	case from.Kind == "PersistentVolumeClaim":
		source := au.PVC(c.Namespace, from.Name)
		return source == nil || source.DeletedAt() > 0 || source.Status.Phase != corev1.ClaimBound
	}
	// Any other kind is for a populator.
	return true
}

// checkSourceClaimProgress judges the finalizers that keep a deleted claim while it is cloned or snapshotted.
func checkSourceClaimProgress(au *auditor, c *state.PVC) {
	if c.DeletedAt() == 0 || c.RemovedAt() > 0 {
		return
	}
	w := stuckObject{au, c.Lifetime(), terminating, nil}
	if hasFinalizerOf(c.Finalizers, names.Provisioner) && !au.beingCopied("PersistentVolumeClaim", c.Namespace, c.Name) {
		w.reportStuck(names.Provisioner, "the provisioner keeps its finalizer",
			"No clone of it is pending, but the provisioner's cloning protection is still on it.")
	}
	var steps []int
	for s := range au.VolumeSnapshots().All() {
		if s.IsOf(c) {
			if s.RemovedAt() == 0 && !s.Ready() {
				return
			}
			steps = []int{s.CreatedAt(), s.WrittenAt()}
		}
	}
	if hasFinalizerOf(c.Finalizers, names.SnapshotController) {
		w.reportStuck(names.SnapshotController, "the snapshot controller keeps its finalizer",
			"No snapshot of it is under way, but the snapshot controller's finalizer is still on it.", steps...)
	}
}
