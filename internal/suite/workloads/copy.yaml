apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: copy$SELECTED_NODE}
spec:
  storageClassName: suite
  accessModes: [$ACCESS_MODE]
  volumeMode: $VOLUME_MODE
  resources: {requests: {storage: $SIZE}}
  dataSource: {kind: PersistentVolumeClaim, name: data}
