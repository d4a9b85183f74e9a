package audit

import (
	"cmp"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/sim/trace"
)

type snapshotRecord struct {
	life
	*snapshotv1.VolumeSnapshot
}

type contentRecord struct {
	life
	*snapshotv1.VolumeSnapshotContent
	// disk is nil until it has had the handle of an installed driver.
	disk                   *disk
	everRetain, everDelete bool
}

type attributeClassRecord struct {
	life
	*storagev1.VolumeAttributesClass
}

func (l *ledger) bookDataObject(change *trace.Change) {
	switch object := cmp.Or(change.After, change.Before).(type) {
	case *snapshotv1.VolumeSnapshot:
		record := l.snapshots.of(change)
		record.VolumeSnapshot = object
		record.book(l.now, change, object)
	case *snapshotv1.VolumeSnapshotContent:
		l.bookContent(change, object)
	case *storagev1.VolumeAttributesClass:
		record := l.attributeClasses.of(change)
		record.VolumeAttributesClass = object
		record.book(l.now, change, object)
	}
}

func (l *ledger) bookContent(change *trace.Change, object *snapshotv1.VolumeSnapshotContent) {
	record := l.contents.of(change)
	record.VolumeSnapshotContent = object
	record.book(l.now, change, object)
	deletes := object.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentDelete
	record.everDelete, record.everRetain = record.everDelete || deletes, record.everRetain || !deletes
	handle := object.Spec.Source.SnapshotHandle
	if object.Status != nil {
		handle = cmp.Or(handle, object.Status.SnapshotHandle)
	}
	if d := l.driverNamed(object.Spec.Driver); d != nil && handle != nil && (record.disk == nil || record.disk.id != *handle) {
		k := d.snapshots.disk(*handle, "")
		k.aliased = k.aliased || k.snapshot != nil && k.snapshot != record && k.snapshot.removed == 0
		record.disk, k.snapshot = k, record
	}
}

func (s *snapshotRecord) ready() bool {
	return s.Status != nil && ptr.Deref(s.Status.ReadyToUse, false)
}
func (c *contentRecord) ready() bool { return c.Status != nil && ptr.Deref(c.Status.ReadyToUse, false) }

func (s *snapshotRecord) isOf(c *claimRecord) bool {
	return s.Namespace == c.Namespace && ptr.Deref(s.Spec.Source.PersistentVolumeClaimName, "") == c.Name
}

// snapshotOf gives the VolumeSnapshot that a content is bound to, unless it is gone.
func (l *ledger) snapshotOf(c *contentRecord) *snapshotRecord {
	ref := c.Spec.VolumeSnapshotRef
	if s := l.snapshots.named(ref.Namespace, ref.Name); s != nil && s.removed == 0 && s.UID == ref.UID {
		return s
	}
	return nil
}

// contentOf gives the content that is or was bound to a VolumeSnapshot, or nil.
func (l *ledger) contentOf(s *snapshotRecord) *contentRecord {
	return l.lastContent(func(c *contentRecord) bool { return c.Spec.VolumeSnapshotRef.UID == s.UID })
}

// lastContent gives the latest matching VolumeSnapshotContent, gone or not, or nil.
func (l *ledger) lastContent(match func(*contentRecord) bool) *contentRecord {
	for _, c := range slices.Backward(l.contents.all) {
		if match(c) {
			return c
		}
	}
	return nil
}
