apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
provisioner: mock.csi.io
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: standard
driver: mock.csi.io
deletionPolicy: Delete
