apiVersion: v1
kind: Pod
metadata: {name: web-2}
spec:
  nodeSelector: {kubernetes.io/hostname: node-2}
  containers:
  - {name: app, image: busybox, volumeMounts: [{name: data, mountPath: /data}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
