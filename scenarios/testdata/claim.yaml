apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
provisioner: mock.csi.io
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
