apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: backup}
spec:
  volumeSnapshotClassName: suite
  source: {persistentVolumeClaimName: data}
