apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data$SELECTED_NODE}
spec:
  storageClassName: suite-retain
  accessModes: [$ACCESS_MODE]
  volumeMode: $VOLUME_MODE
  resources: {requests: {storage: $REQUEST}}
