apiVersion: groupsnapshot.storage.k8s.io/v1beta1
kind: VolumeGroupSnapshotClass
metadata: {name: together}
driver: disk.example.com
deletionPolicy: Delete
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: imported}
spec:
  driver: disk.example.com
  deletionPolicy: Retain
  source: {snapshotHandle: from-elsewhere}
  volumeSnapshotRef: {namespace: default, name: backup}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: outdated}
spec:
  snapshotClassName: standard
  source: {kind: PersistentVolumeClaim, name: data}
