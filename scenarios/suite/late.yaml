apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: suite-late
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
