apiVersion: v1
kind: ConfigMap
metadata: {name: registry}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: orders-seed}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch-backup}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: example.com/v1
kind: Database
metadata: {name: orders}
spec: {size: 1Gi}
---
apiVersion: example.com/v1
kind: Database
metadata: {name: scratch}
spec: {size: 1Gi}
