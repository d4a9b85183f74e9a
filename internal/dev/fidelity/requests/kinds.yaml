# What random requests are made of. Each kind has a valid object, and for some of its fields the
# values to try, good and bad. null removes a field. A number in a path is an index.
metadata:
  metadata.labels.tier: [gold, silver, "", "not valid", null]
  metadata.annotations.note: [a, b, null]
  metadata.finalizers: [[example.com/a], [example.com/a, example.com/b], [example.com/b], [], null, [plain], [orphan, foregroundDeletion]]
  metadata.ownerReferences: [[{apiVersion: v1, kind: Node, name: owner, uid: owner}], [{kind: Node, name: owner}], null]
  metadata.generation: [7]
  metadata.deletionTimestamp: ["2021-01-01T00:00:00Z", null]
  metadata.unknown: [1]
kinds:
- path: /api/v1/persistentvolumes
  object:
    apiVersion: v1
    kind: PersistentVolume
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: mock.csi.io, volumeHandle: one}}
  fields:
    spec.capacity.storage: [2Gi, 1024Mi, "0", "-1", 1500m, lots, null]
    spec.accessModes: [[ReadWriteMany], [ReadOnlyMany, ReadWriteOnce], [ReadWriteOncePod], [ReadWriteOncePod, ReadWriteOnce], [Often], []]
    spec.persistentVolumeReclaimPolicy: [Delete, Retain, Recycle, Keep, null]
    spec.storageClassName: [fast, slow, "", Not_Valid]
    spec.volumeMode: [Block, Filesystem, Raw, null]
    spec.volumeAttributesClassName: [gold, silver, "", null]
    spec.mountOptions: [[ro], [], null]
    spec.claimRef: [{namespace: default, name: data}, {name: data, uid: other}, {}, null]
    spec.csi: [null]
    spec.csi.volumeHandle: [two, ""]
    spec.csi.driver: [other.csi.io, "not valid", ""]
    spec.csi.fsType: [ext4, null]
    spec.csi.volumeAttributes: [{a: b}, {}, null]
    spec.csi.controllerExpandSecretRef: [{name: a, namespace: b}, {name: a}, null]
    spec.csi.nodePublishSecretRef: [{name: a, namespace: b}, {namespace: b}]
    spec.local: [{path: /mnt/disk}, {path: ""}]
    spec.hostPath: [{path: /data}, {path: /a/../b}]
    spec.nodeAffinity:
    - {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
    - {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists, values: [a]}]}]}}
    - {required: {nodeSelectorTerms: [{}]}}
    - {required: {nodeSelectorTerms: []}}
    - {}
    - null
  status:
    status.phase: [Available, Bound, Released, Failed, Unheard, null]
    status.message: [why, null]
    status.lastPhaseTransitionTime: ["2021-01-01T00:00:00Z", null]
- path: /api/v1/namespaces/default/persistentvolumeclaims
  object:
    apiVersion: v1
    kind: PersistentVolumeClaim
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  fields:
    spec.resources.requests.storage: [2Gi, 1024Mi, 500Mi, "0", 1500m, null]
    spec.resources.limits: [{storage: 5Gi}, null]
    spec.accessModes: [[ReadWriteMany], [ReadWriteOncePod], [ReadWriteOncePod, ReadOnlyMany], [Often], []]
    spec.storageClassName: [fast, slow, "", Not_Valid, null]
    spec.volumeName: [one, two, null]
    spec.volumeMode: [Block, Filesystem, Raw, null]
    spec.volumeAttributesClassName: [gold, silver, "", Not_Valid, null]
    spec.selector: [{matchLabels: {a: b}}, {matchExpressions: [{key: a, operator: In}]}, {}, null]
    spec.dataSource: [{kind: PersistentVolumeClaim, name: source}, {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: source}, {kind: Secret, name: source}, {kind: PersistentVolumeClaim, name: ""}, null]
    spec.dataSourceRef: [{kind: PersistentVolumeClaim, name: source}, {apiGroup: example.com, kind: Seed, name: source}, {kind: Secret, name: source}, {kind: PersistentVolumeClaim, name: source, namespace: other}, null]
    metadata.annotations: [{volume.beta.kubernetes.io/storage-class: fast}, {volume.beta.kubernetes.io/storage-class: slow}, null]
  status:
    status.phase: [Bound, Bound, Pending, Lost, null]
    status.accessModes: [[ReadWriteOnce], [Often], null]
    status.capacity: [{storage: 1Gi}, {storage: "-1"}, null]
    status.allocatedResources: [{storage: 2Gi}, {storage: "-1"}, {other: "1"}, null]
    status.allocatedResourceStatuses: [{storage: ControllerResizeInProgress}, {storage: Unheard}, null]
    status.conditions: [[{type: Resizing, status: "True"}], [{type: FileSystemResizePending, status: "True"}], null]
    status.currentVolumeAttributesClassName: [gold, null]
    status.modifyVolumeStatus: [{status: Pending, targetVolumeAttributesClassName: gold}, null]
- path: /apis/storage.k8s.io/v1/storageclasses
  object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: mock.csi.io}
  fields:
    provisioner: [other.csi.io, Upper.csi.io, "not valid", ""]
    parameters: [{type: ssd}, {"": empty}, {}, null]
    reclaimPolicy: [Retain, Delete, Recycle, "", null]
    volumeBindingMode: [WaitForFirstConsumer, Immediate, Later, null]
    allowVolumeExpansion: [true, false, "yes", null]
    mountOptions: [[ro], null]
    allowedTopologies:
    - [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
    - [{matchLabelExpressions: [{key: zone, values: [a, a]}, {key: zone, values: []}]}]
    - [{matchLabelExpressions: [{key: zone, values: [a]}]}, {matchLabelExpressions: [{key: zone, values: [a]}]}]
    - [{}]
    - null
- path: /apis/storage.k8s.io/v1/volumeattachments
  object:
    apiVersion: storage.k8s.io/v1
    kind: VolumeAttachment
    spec: {attacher: mock.csi.io, nodeName: node-1, source: {persistentVolumeName: one}}
  fields:
    spec.attacher: [other.csi.io, "not valid", ""]
    spec.nodeName: [node-2, Not_Valid, ""]
    spec.source.persistentVolumeName: [two, "", Not_Valid, null]
    spec.source.inlineVolumeSpec: [{accessModes: [ReadWriteOnce], csi: {driver: mock.csi.io, volumeHandle: one}}, {capacity: {storage: 1Gi}, storageClassName: fast}, null]
  status:
    status.attached: [true, false]
    status.attachmentMetadata: [{device: /dev/sdb}, {}, null]
    status.attachError: [{message: full, time: "2021-01-01T00:00:00Z"}, {message: full, errorCode: 8}, null]
    status.detachError: [{message: busy}, null]
- path: /apis/storage.k8s.io/v1/csidrivers
  object: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {}}
  fields:
    spec.attachRequired: [true, false, null]
    spec.podInfoOnMount: [true, false]
    spec.storageCapacity: [true, null]
    spec.requiresRepublish: [true, null]
    spec.seLinuxMount: [true, null]
    spec.fsGroupPolicy: [File, None, Sometimes, null]
    spec.volumeLifecycleModes: [[Ephemeral], [Persistent, Ephemeral], [Brief], []]
    spec.tokenRequests: [[{audience: a}], [{audience: a}, {audience: a}], [{audience: a, expirationSeconds: 5}], null]
    spec.nodeAllocatableUpdatePeriodSeconds: [60, 1]
- path: /apis/storage.k8s.io/v1/csinodes
  object:
    apiVersion: storage.k8s.io/v1
    kind: CSINode
    spec: {drivers: [{name: mock.csi.io, nodeID: one}]}
  fields:
    spec.drivers: [[], null, [{name: other.csi.io, nodeID: two}], [{name: mock.csi.io, nodeID: one}, {name: mock.csi.io, nodeID: two}]]
    spec.drivers.0.nodeID: [two, ""]
    spec.drivers.0.name: [other.csi.io, "not valid"]
    spec.drivers.0.topologyKeys: [[zone], [zone, zone], [""], ["not valid"], null]
    spec.drivers.0.allocatable: [{count: 3}, {count: -1}, {}, null]
- path: /apis/storage.k8s.io/v1/namespaces/default/csistoragecapacities
  object: {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: fast}
  fields:
    storageClassName: [slow, Not_Valid, ""]
    capacity: [10Gi, "0", "-1", null]
    maximumVolumeSize: [1Gi, "-1", null]
    nodeTopology: [{matchLabels: {zone: a}}, {matchExpressions: [{key: zone, operator: Near}]}, {}, null]
- path: /apis/storage.k8s.io/v1/volumeattributesclasses
  object: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: mock.csi.io, parameters: {iops: "100"}}
  fields:
    driverName: [other.csi.io, "not valid", ""]
    parameters: [{iops: "200"}, {"": empty}, {}, null]
- path: /api/v1/namespaces/default/pods
  object:
    apiVersion: v1
    kind: Pod
    spec:
      automountServiceAccountToken: false
      containers: [{name: app, image: "app:1", volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  fields:
    spec.nodeName: [node-1, node-1, node-2, Not_Valid]
    spec.terminationGracePeriodSeconds: [0, 300, -1]
    spec.restartPolicy: [Never, Seldom]
    spec.nodeSelector: [{zone: a}, {"not valid": a}]
    spec.activeDeadlineSeconds: [100, 50, 0, null]
    spec.tolerations: [[{operator: Exists}], [{key: a, operator: Exists, value: b}]]
    spec.containers.0.image: ["app:2", app, ""]
    spec.containers.0.volumeMounts:
    - [{name: data, mountPath: /data, subPath: a/b}]
    - [{name: data, mountPath: /data, subPath: ../b}]
    - [{name: data, mountPath: /data, subPath: /b, subPathExpr: c}]
    - [{name: data, mountPath: /data}, {name: data, mountPath: /data}]
    - [{name: data, mountPath: /data, mountPropagation: Bidirectional}]
    - [{name: missing, mountPath: ""}]
    - null
    spec.containers.0.volumeDevices: [[{name: data, devicePath: /dev/data}], [{name: missing, devicePath: /dev/../data}]]
    spec.volumes:
    - [{name: data}]
    - [{name: data, persistentVolumeClaim: {claimName: ""}}]
    - [{name: data, emptyDir: {}, persistentVolumeClaim: {claimName: data}}]
    - [{name: data, emptyDir: {}}, {name: data, emptyDir: {}}]
    - [{name: data, csi: {driver: mock.csi.io}}]
    - [{name: data, csi: {driver: "", nodePublishSecretRef: {}}}]
    - [{name: data, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]
    - [{name: data, ephemeral: {volumeClaimTemplate: {metadata: {name: own}, spec: {}}}}]
    - [{name: data, ephemeral: {}}]
    - null
  status:
    status.phase: [Running, Succeeded, Failed, Pending]
    status.conditions: [[{type: Ready, status: "True"}], [{type: PodScheduled, status: "False", reason: Unschedulable}], null]
    status.reason: [Evicted, null]
- path: /api/v1/nodes
  object: {apiVersion: v1, kind: Node, spec: {}}
  fields:
    spec.unschedulable: [true, false]
    spec.providerID: ["cloud://one", "cloud://two", null]
    spec.taints:
    - [{key: node.kubernetes.io/out-of-service, value: nodeshutdown, effect: NoExecute}]
    - [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]
    - [{key: "not valid", effect: Never}]
    - null
  status:
    status.volumesInUse: [[kubernetes.io/csi/mock.csi.io^one], [], null]
    status.volumesAttached: [[{name: kubernetes.io/csi/mock.csi.io^one, devicePath: ""}], [], null]
    status.conditions: [[{type: Ready, status: "True"}], [{type: DiskPressure, status: "False"}], null]
    status.capacity: [{pods: "110"}, {pods: "-1"}, null]
    status.allocatable: [{pods: "100"}, null]
- path: /apis/snapshot.storage.k8s.io/v1/namespaces/default/volumesnapshots
  object:
    apiVersion: snapshot.storage.k8s.io/v1
    kind: VolumeSnapshot
    spec: {source: {persistentVolumeClaimName: data}}
  fields:
    spec.source: [{volumeSnapshotContentName: one}, {}, null]
    spec.source.persistentVolumeClaimName: [other, "", null]
    spec.source.volumeSnapshotContentName: [one, two, null]
    spec.volumeSnapshotClassName: [fast, slow, "", null]
  status:
    status.boundVolumeSnapshotContentName: [one, two, null]
    status.readyToUse: [true, false, null]
    status.restoreSize: [1Gi, "0", null]
    status.creationTime: ["2021-01-01T00:00:00Z", null]
    status.error: [{message: full, time: "2021-01-01T00:00:00Z"}, null]
- path: /apis/snapshot.storage.k8s.io/v1/volumesnapshotcontents
  object:
    apiVersion: snapshot.storage.k8s.io/v1
    kind: VolumeSnapshotContent
    spec: {deletionPolicy: Delete, driver: mock.csi.io, source: {volumeHandle: one}, volumeSnapshotRef: {namespace: default, name: backup}}
  fields:
    spec.deletionPolicy: [Retain, Delete, Keep, null]
    spec.driver: [other.csi.io, null]
    spec.source.volumeHandle: [two, null]
    spec.source.snapshotHandle: [one, two, null]
    spec.sourceVolumeMode: [Block, Filesystem, null]
    spec.volumeSnapshotClassName: [fast, null]
    spec.volumeSnapshotRef: [{namespace: default, name: other, uid: other}, {name: backup}, null]
  status:
    status.snapshotHandle: [one, two, null]
    status.readyToUse: [true, false, null]
    status.restoreSize: [1024, 0, -1, null]
    status.error: [{message: full}, null]
- path: /apis/snapshot.storage.k8s.io/v1/volumesnapshotclasses
  object: {apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, driver: mock.csi.io, deletionPolicy: Delete}
  fields:
    driver: [other.csi.io, "not valid", null]
    deletionPolicy: [Retain, Keep, null]
    parameters: [{type: fast}, {"": empty}, null]
