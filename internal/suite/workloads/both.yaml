apiVersion: v1
kind: Pod
metadata: {name: both}
spec:
  containers:
  - {name: app, image: busybox, $MOUNTS: [{name: data, $PATH: /data}, {name: logs, $PATH: /logs}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: logs, persistentVolumeClaim: {claimName: logs}}
