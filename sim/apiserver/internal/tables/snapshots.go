package tables

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
)

// snapshots has the printer columns of external-snapshotter's definitions.
var snapshots = []Layout{
	layout("Name, ReadyToUse:boolean, SourcePVC, SourceSnapshotContent, RestoreSize, SnapshotClass, SnapshotContent, CreationTime:date, Age:date",
		func(snapshot *snapshotv1.VolumeSnapshot, now clock) row {
			var status snapshotv1.VolumeSnapshotStatus
			if snapshot.Status != nil {
				status = *snapshot.Status
			}
			var size, created *string
			if status.RestoreSize != nil {
				size = new(status.RestoreSize.String())
			}
			if status.CreationTime != nil {
				created = new(now.since(*status.CreationTime))
			}
			source := snapshot.Spec.Source
			return row{
				snapshot.Name, cell(status.ReadyToUse), cell(source.PersistentVolumeClaimName),
				cell(source.VolumeSnapshotContentName), cell(size),
				cell(snapshot.Spec.VolumeSnapshotClassName), cell(status.BoundVolumeSnapshotContentName),
				cell(created), now.age(snapshot),
			}
		}),
	layout("Name, ReadyToUse:boolean, RestoreSize:integer, DeletionPolicy, Driver, VolumeSnapshotClass, VolumeSnapshot, VolumeSnapshotNamespace, Age:date",
		func(content *snapshotv1.VolumeSnapshotContent, now clock) row {
			var status snapshotv1.VolumeSnapshotContentStatus
			if content.Status != nil {
				status = *content.Status
			}
			spec := content.Spec
			return row{
				content.Name, cell(status.ReadyToUse), cell(status.RestoreSize), string(spec.DeletionPolicy), spec.Driver,
				cell(spec.VolumeSnapshotClassName), spec.VolumeSnapshotRef.Name, spec.VolumeSnapshotRef.Namespace, now.age(content),
			}
		}),
	layout("Name, Driver, DeletionPolicy, Age:date", func(class *snapshotv1.VolumeSnapshotClass, now clock) row {
		return row{class.Name, class.Driver, string(class.DeletionPolicy), now.age(class)}
	}),
}

// cell is null for a field that is not set, as in any custom resource's table.
func cell[T string | bool | int64](value *T) any {
	if value == nil {
		return nil
	}
	return *value
}
