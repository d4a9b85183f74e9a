apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: suite
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
