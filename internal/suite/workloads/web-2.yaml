apiVersion: v1
kind: Pod
metadata: {name: web-2}
spec:
  nodeSelector: {kubernetes.io/hostname: "$NEAR_NODE"}
  containers:
  - {name: app, image: busybox, $MOUNTS: [{name: data, $PATH: /data}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
