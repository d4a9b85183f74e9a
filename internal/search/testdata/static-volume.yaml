# Once the volume is released, no new claim can bind to it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: share}
provisioner: kubernetes.io/no-provisioner
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: photos}
spec: {storageClassName: share, capacity: {storage: 5Gi}, accessModes: [ReadWriteMany], csi: {driver: mock.csi.io, volumeHandle: share-1}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: photos}
spec: {storageClassName: share, accessModes: [ReadWriteMany], resources: {requests: {storage: 5Gi}}}
