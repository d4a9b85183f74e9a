apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  nodeSelector: {kubernetes.io/hostname: "$FAR_NODE"}
  containers:
  - {name: app, image: busybox, $MOUNTS: [{name: data, $PATH: /data}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
