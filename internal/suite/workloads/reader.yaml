apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  containers:
  - {name: app, image: busybox, $MOUNTS: [{name: copy, $PATH: /copy}]}
  volumes:
  - {name: copy, persistentVolumeClaim: {claimName: copy}}
