apiVersion: v1
kind: Pod
metadata: {name: both}
spec:
  containers:
  - {name: app, image: busybox, volumeMounts: [{name: data, mountPath: /data}, {name: logs, mountPath: /logs}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: logs, persistentVolumeClaim: {claimName: logs}}
