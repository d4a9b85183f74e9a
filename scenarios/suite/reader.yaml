apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  containers:
  - {name: app, image: busybox, volumeMounts: [{name: copy, mountPath: /copy}]}
  volumes:
  - {name: copy, persistentVolumeClaim: {claimName: copy}}
