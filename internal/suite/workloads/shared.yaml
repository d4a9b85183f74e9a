apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: suite
  accessModes: [ReadWriteMany]
  volumeMode: $VOLUME_MODE
  resources: {requests: {storage: $REQUEST}}
