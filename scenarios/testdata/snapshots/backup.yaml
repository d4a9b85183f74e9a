apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: backup
spec:
  volumeSnapshotClassName: standard
  source:
    persistentVolumeClaimName: data
