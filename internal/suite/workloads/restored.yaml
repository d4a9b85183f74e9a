apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: restored$SELECTED_NODE}
spec:
  storageClassName: suite
  accessModes: [$ACCESS_MODE]
  volumeMode: $VOLUME_MODE
  resources: {requests: {storage: $SIZE}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: backup}
