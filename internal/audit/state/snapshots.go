package state

import (
	"cmp"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim/trace"
)

// Snapshot is the latest version of a VolumeSnapshot, with its history.
type Snapshot struct {
	lifetime
	*snapshotv1.VolumeSnapshot
}

// SnapshotContent is the latest version of a VolumeSnapshotContent, with its history.
type SnapshotContent struct {
	lifetime
	*snapshotv1.VolumeSnapshotContent
	disk                   *Disk
	everRetain, everDelete bool
}

// Disk returns the snapshot in the backend. It is nil until the content has a handle of an installed driver.
func (c *SnapshotContent) Disk() *Disk { return c.disk }

// EverRetain reports whether the deletion policy has ever been Retain.
func (c *SnapshotContent) EverRetain() bool { return c.everRetain }

// EverDelete reports whether the deletion policy has ever been Delete.
func (c *SnapshotContent) EverDelete() bool { return c.everDelete }

// AttributesClass is the latest version of a VolumeAttributesClass, with its history.
type AttributesClass struct {
	lifetime
	*storagev1.VolumeAttributesClass
}

func (st *State) recordSnapshotOrClass(change *trace.Change) {
	switch object := cmp.Or(change.After, change.Before).(type) {
	case *snapshotv1.VolumeSnapshot:
		record := st.snapshots.of(change)
		record.VolumeSnapshot = object
		record.recordWrite(st.current, change, object)
	case *snapshotv1.VolumeSnapshotContent:
		st.recordContent(change, object)
	case *storagev1.VolumeAttributesClass:
		record := st.attributeClasses.of(change)
		record.VolumeAttributesClass = object
		record.recordWrite(st.current, change, object)
	}
}

func (st *State) recordContent(change *trace.Change, object *snapshotv1.VolumeSnapshotContent) {
	record := st.contents.of(change)
	record.VolumeSnapshotContent = object
	record.recordWrite(st.current, change, object)
	deletes := object.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete
	record.everDelete, record.everRetain = record.everDelete || deletes, record.everRetain || !deletes
	handle := object.Spec.Source.SnapshotHandle
	if object.Status != nil {
		handle = cmp.Or(handle, object.Status.SnapshotHandle)
	}
	if d := st.DriverNamed(object.Spec.Driver); d != nil && handle != nil && (record.disk == nil || record.disk.id != *handle) {
		disk := d.snapshots.ensureDisk(*handle, "")
		disk.aliased = disk.aliased ||
			disk.snapshotContent != nil && disk.snapshotContent != record && disk.snapshotContent.removedAt == 0
		record.disk, disk.snapshotContent = disk, record
	}
}

// Ready reports whether the status says readyToUse.
func (s *Snapshot) Ready() bool {
	return s.Status != nil && ptr.Deref(s.Status.ReadyToUse, false)
}

// Ready reports whether the status says readyToUse.
func (c *SnapshotContent) Ready() bool {
	return c.Status != nil && ptr.Deref(c.Status.ReadyToUse, false)
}

// IsOf reports whether the snapshot names the claim as its source.
func (s *Snapshot) IsOf(c *PVC) bool {
	return s.Namespace == c.Namespace && ptr.Deref(s.Spec.Source.PersistentVolumeClaimName, "") == c.Name
}

// SnapshotOf returns the VolumeSnapshot that a content is bound to, unless it is gone.
func (st *State) SnapshotOf(c *SnapshotContent) *Snapshot {
	ref := c.Spec.VolumeSnapshotRef
	if s := st.snapshots.named(ref.Namespace, ref.Name); s != nil && s.removedAt == 0 && s.UID == ref.UID {
		return s
	}
	return nil
}

// ContentOf returns the content that is or was bound to a VolumeSnapshot, or nil.
func (st *State) ContentOf(s *Snapshot) *SnapshotContent {
	return st.LastContent(func(c *SnapshotContent) bool { return c.Spec.VolumeSnapshotRef.UID == s.UID })
}

// LastContent returns the latest matching VolumeSnapshotContent, removed or not, or nil.
func (st *State) LastContent(match func(*SnapshotContent) bool) *SnapshotContent {
	for _, c := range slices.Backward(st.contents.all) {
		if match(c) {
			return c
		}
	}
	return nil
}
