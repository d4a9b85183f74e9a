apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: suite
  accessModes: [$ACCESS_MODE]
  volumeMode: $VOLUME_MODE
  resources: {requests: {storage: $REQUEST}}
