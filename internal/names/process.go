package names

import (
	"strconv"
	"strings"
)

// Role is what a process does. A user's own controller has its name as its role.
type Role string

// The roles of the standard cluster.
const (
	User               Role = "user"
	Driver             Role = "driver"
	Provisioner        Role = "provisioner"
	Attacher           Role = "attacher"
	Resizer            Role = "resizer"
	Snapshotter        Role = "snapshotter"
	SnapshotController Role = "snapshot-controller"
	Binder             Role = "binder"
	PVCProtection      Role = "pvc-protection"
	PVProtection       Role = "pv-protection"
	VACProtection      Role = "vac-protection"
	AttachDetach       Role = "attach-detach"
	NodeController     Role = "node-controller"
	Scheduler          Role = "scheduler"
	Workloads          Role = "workloads"
	Quota              Role = "resource-quota"
	Kubelet            Role = "kubelet"
)

// Besides a role, a finding can blame one of these.
const (
	BlameKubernetes = "kubernetes"
	BlameBackend    = "backend"
	BlameScenario   = "scenario"
)

// origin says whose code a role runs.
type origin int

const (
	fromUser origin = iota + 1
	fromDriver
	fromSidecar
	fromKubernetes
)

var origins = map[Role]origin{
	User: fromUser, Driver: fromDriver,
	Provisioner: fromSidecar, Attacher: fromSidecar, Resizer: fromSidecar,
	Snapshotter: fromSidecar, SnapshotController: fromSidecar,
	Binder: fromKubernetes, PVCProtection: fromKubernetes, PVProtection: fromKubernetes, VACProtection: fromKubernetes,
	AttachDetach: fromKubernetes, NodeController: fromKubernetes, Scheduler: fromKubernetes, Workloads: fromKubernetes,
	Quota: fromKubernetes, Kubelet: fromKubernetes,
}

// IsSidecar reports whether the role runs upstream's own code. The snapshot controller counts as a sidecar.
func (r Role) IsSidecar() bool { return origins[r] == fromSidecar }

// IsKubernetes reports whether the role is a model of a part of Kubernetes.
func (r Role) IsKubernetes() bool { return origins[r] == fromKubernetes }

// IsControllerManager reports whether the role is one of the controllers in kube-controller-manager.
func (r Role) IsControllerManager() bool { return r.IsKubernetes() && r != Scheduler && r != Kubelet }

// IsReserved reports whether the name is not free for a user's controller.
func (r Role) IsReserved() bool {
	return origins[r] != 0 || r == BlameKubernetes || r == BlameBackend || r == BlameScenario
}

// Blame names who answers for what a process of this role does.
func (r Role) Blame() string {
	if r.IsKubernetes() {
		return BlameKubernetes
	}
	return string(r)
}

// Process is the name of a process. Its text is [DRIVER/]ROLE[-REPLICA][@NODE].
type Process struct {
	// Driver is the name of the CSI driver that the process belongs to. It is empty for the cluster's first driver.
	Driver string
	Role   Role
	// Replica counts from 0, and its text from 1: replica 1 of the attacher is "attacher-2".
	Replica int
	// Node is set for a kubelet and for a node plugin.
	Node string
}

// ParseProcess reads a process's name. Any text is one, since users name their own controllers.
func ParseProcess(text string) Process {
	var p Process
	text, p.Node, _ = strings.Cut(text, "@")
	if slash := strings.LastIndexByte(text, '/'); slash >= 0 {
		p.Driver, text = text[:slash], text[slash+1:]
	}
	p.Role = Role(text)
	// Only drivers and sidecars have replicas, so a user's "backup-2" keeps its name.
	if dash := strings.LastIndexByte(text, '-'); dash >= 0 &&
		dash == len(text)-2 && text[dash+1] >= '2' && text[dash+1] <= '9' {
		if role := Role(text[:dash]); role == Driver || role.IsSidecar() {
			p.Role, p.Replica = role, int(text[dash+1]-'1')
		}
	}
	return p
}

// RoleOf gives the role in a process's name.
func RoleOf(process string) Role { return ParseProcess(process).Role }

// IsNodePlugin reports whether the process is the part of a driver that runs on a node.
func (p Process) IsNodePlugin() bool { return p.Role == Driver && p.Node != "" }

func (p Process) String() string {
	text := string(p.Role)
	if p.Driver != "" {
		text = p.Driver + "/" + text
	}
	if p.Replica > 0 {
		text += "-" + strconv.Itoa(p.Replica+1)
	}
	if p.Node != "" {
		text += "@" + p.Node
	}
	return text
}

// WithReplica gives the same process in another pod.
func (p Process) WithReplica(replica int) Process {
	p.Replica = replica
	return p
}

// KubeletOf names a node's kubelet.
func KubeletOf(node string) string { return Process{Role: Kubelet, Node: node}.String() }
