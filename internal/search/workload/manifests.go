package workload

import (
	"fmt"
	"strings"
)

// Each file holds one object and leaves out every default, so that few texts recur across
// workloads and a search can parse each of them once.

func manifest(name, apiVersion, kind, body string) file {
	return file{name + ".yaml", fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", apiVersion, kind,
		name, body)}
}

func (g *generator) classFile() file {
	body := "provisioner: mock.csi.io"
	if g.expandable {
		body += "\nallowVolumeExpansion: true"
	}
	if g.waitForConsumer {
		body += "\nvolumeBindingMode: WaitForFirstConsumer"
	}
	if g.retain {
		body += "\nreclaimPolicy: Retain"
	}
	return manifest("standard", "storage.k8s.io/v1", "StorageClass", body)
}

// matchingFields returns the fields on which a PVC and its PV must agree.
func (o *objects) matchingFields() string {
	fields := "storageClassName: standard, accessModes: [" + o.accessMode + "]"
	if o.block {
		fields += ", volumeMode: Block"
	}
	return fields
}

func (o *objects) claimSpec() string {
	return "spec: {" + o.matchingFields() + ", resources: {requests: {storage: 1Gi}}}"
}

func (o *objects) claimFile(name string) file {
	return manifest(name, "v1", "PersistentVolumeClaim", o.claimSpec())
}

func (o *objects) volumeFile() file {
	return manifest("static", "v1", "PersistentVolume",
		"spec: {"+o.matchingFields()+", capacity: {storage: 1Gi}, csi: {driver: mock.csi.io, volumeHandle: static}}")
}

// podSpec returns the YAML of a pod's spec. The container also uses the volumes named in fromTemplates, which a
// StatefulSet adds to the pod itself.
func (o *objects) podSpec(p pod, fromTemplates ...string) string {
	var volumes, mounts, devices []string
	use := func(name string, block bool) {
		if block {
			devices = append(devices, fmt.Sprintf("{name: %[1]s, devicePath: /dev/%[1]s}", name))
		} else {
			mounts = append(mounts, fmt.Sprintf("{name: %[1]s, mountPath: /%[1]s}", name))
		}
	}
	for _, name := range fromTemplates {
		use(name, o.block)
	}
	for _, claim := range p.claims {
		volumes = append(volumes, fmt.Sprintf("{name: %[1]s, persistentVolumeClaim: {claimName: %[1]s}}", claim))
		use(claim, o.block)
	}
	if p.ephemeral {
		volumes = append(volumes, "{name: scratch, ephemeral: {volumeClaimTemplate: {"+o.claimSpec()+"}}}")
		use("scratch", o.block)
	}
	if p.inline {
		volumes = append(volumes, "{name: inline, csi: {driver: mock.csi.io}}")
		use("inline", false)
	}
	fields := "containers: [{name: app, image: app" + list("volumeMounts", mounts) + list("volumeDevices",
		devices) + "}]" + list("volumes", volumes)
	if p.node != "" {
		fields += ", nodeSelector: {kubernetes.io/hostname: " + p.node + "}"
	}
	return "spec: {" + fields + "}"
}

func list(key string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return ", " + key + ": [" + strings.Join(items, ", ") + "]"
}

func (o *objects) podFile(p pod) file {
	f := manifest(p.name, "v1", "Pod", o.podSpec(p))
	if p.node != "" {
		f.name = p.name + "-on-" + p.node + ".yaml"
	}
	return f
}

func (o *objects) ownerFile() file {
	owner := o.owner
	spec := func(podSpec string) string {
		return fmt.Sprintf("spec:\n  replicas: %d\n  selector: {matchLabels: {app: a}}\n"+
			"  template: {metadata: {labels: {app: a}}, %s}\n", owner.replicas, podSpec)
	}
	if !owner.stateful {
		return manifest("web", "apps/v1", "Deployment",
			spec(o.podSpec(pod{claims: o.claims}))+"  strategy: {type: "+owner.strategy+"}")
	}
	return manifest("db", "apps/v1", "StatefulSet", spec(o.podSpec(pod{}, "data"))+
		"  volumeClaimTemplates: [{metadata: {name: data}, "+o.claimSpec()+"}]\n"+
		"  persistentVolumeClaimRetentionPolicy: {whenDeleted: "+owner.whenDeleted+", whenScaled: "+owner.whenScaled+"}")
}
