apiVersion: v1
kind: Pod
metadata: {name: neighbour}
spec:
  nodeSelector: {kubernetes.io/hostname: "$NODE"}
  containers:
  - {name: app, image: busybox, $MOUNTS: [{name: data, $PATH: /data}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
