# A clone is made in the zone of its source, where the reader may not run.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: original}
spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: copy}
spec:
  storageClassName: disk
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: original}
---
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  nodeSelector: {topology.kubernetes.io/zone: zone-a}
  containers: [{name: main, image: example/app, volumeMounts: [{name: d, mountPath: /d}]}]
  volumes: [{name: d, persistentVolumeClaim: {claimName: original}}]
---
apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  nodeSelector: {topology.kubernetes.io/zone: zone-b}
  containers: [{name: main, image: example/app, volumeMounts: [{name: d, mountPath: /d}]}]
  volumes: [{name: d, persistentVolumeClaim: {claimName: copy}}]
