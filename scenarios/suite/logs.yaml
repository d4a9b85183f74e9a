apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: logs}
spec:
  storageClassName: suite
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
