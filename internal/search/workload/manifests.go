package workload

import (
	"fmt"
	"strings"
)

// Each file holds one object and leaves out every default, so that few texts recur across
// workloads and a search can parse each of them once.

func manifest(name, apiVersion, kind, body string) file {
	return file{name + ".yaml", fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s\n", apiVersion, kind, name, body)}
}

func (g *generator) classFile() file {
	body := "provisioner: mock.csi.io"
	if g.expandable {
		body += "\nallowVolumeExpansion: true"
	}
	if g.delayed {
		body += "\nvolumeBindingMode: WaitForFirstConsumer"
	}
	if g.retain {
		body += "\nreclaimPolicy: Retain"
	}
	return manifest("standard", "storage.k8s.io/v1", "StorageClass", body)
}

// shape is the fields on which a claim and its volume must agree.
func (c *cast) shape() string {
	fields := "storageClassName: standard, accessModes: [" + c.accessMode + "]"
	if c.block {
		fields += ", volumeMode: Block"
	}
	return fields
}

func (c *cast) claimSpec() string {
	return "spec: {" + c.shape() + ", resources: {requests: {storage: 1Gi}}}"
}

func (c *cast) claimFile(name string) file {
	return manifest(name, "v1", "PersistentVolumeClaim", c.claimSpec())
}

func (c *cast) volumeFile() file {
	return manifest("static", "v1", "PersistentVolume",
		"spec: {"+c.shape()+", capacity: {storage: 1Gi}, csi: {driver: mock.csi.io, volumeHandle: static}}")
}

// podSpec also uses the volumes that are named as given, which a StatefulSet adds itself.
func (c *cast) podSpec(p pod, given ...string) string {
	var volumes, mounts, devices []string
	use := func(name string, block bool) {
		if block {
			devices = append(devices, fmt.Sprintf("{name: %[1]s, devicePath: /dev/%[1]s}", name))
		} else {
			mounts = append(mounts, fmt.Sprintf("{name: %[1]s, mountPath: /%[1]s}", name))
		}
	}
	for _, name := range given {
		use(name, c.block)
	}
	for _, claim := range p.claims {
		volumes = append(volumes, fmt.Sprintf("{name: %[1]s, persistentVolumeClaim: {claimName: %[1]s}}", claim))
		use(claim, c.block)
	}
	if p.ephemeral {
		volumes = append(volumes, "{name: scratch, ephemeral: {volumeClaimTemplate: {"+c.claimSpec()+"}}}")
		use("scratch", c.block)
	}
	if p.inline {
		volumes = append(volumes, "{name: inline, csi: {driver: mock.csi.io}}")
		use("inline", false)
	}
	fields := "containers: [{name: app, image: app" + list("volumeMounts", mounts) + list("volumeDevices", devices) + "}]" + list("volumes", volumes)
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

func (c *cast) podFile(p pod) file {
	f := manifest(p.name, "v1", "Pod", c.podSpec(p))
	if p.node != "" {
		f.name = p.name + "-on-" + p.node + ".yaml"
	}
	return f
}

func (c *cast) ownerFile() file {
	o := c.owner
	spec := func(podSpec string) string {
		return fmt.Sprintf("spec:\n  replicas: %d\n  selector: {matchLabels: {app: a}}\n  template: {metadata: {labels: {app: a}}, %s}\n", o.replicas, podSpec)
	}
	if !o.stateful {
		return manifest("web", "apps/v1", "Deployment", spec(c.podSpec(pod{claims: c.claims}))+"  strategy: {type: "+o.strategy+"}")
	}
	return manifest("db", "apps/v1", "StatefulSet", spec(c.podSpec(pod{}, "data"))+
		"  volumeClaimTemplates: [{metadata: {name: data}, "+c.claimSpec()+"}]\n"+
		"  persistentVolumeClaimRetentionPolicy: {whenDeleted: "+o.whenDeleted+", whenScaled: "+o.whenScaled+"}")
}
