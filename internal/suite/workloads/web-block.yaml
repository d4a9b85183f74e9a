apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
  - {name: app, image: busybox, volumeDevices: [{name: data, devicePath: /dev/data}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
