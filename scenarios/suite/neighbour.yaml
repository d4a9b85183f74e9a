apiVersion: v1
kind: Pod
metadata: {name: neighbour}
spec:
  nodeSelector: {kubernetes.io/hostname: node-1}
  containers:
  - {name: app, image: busybox, volumeMounts: [{name: data, mountPath: /data}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
