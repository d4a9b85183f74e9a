package controllers

import (
	"github.com/csisim/csisim/controllers/internal/attachdetach"
	"github.com/csisim/csisim/controllers/internal/binder"
	"github.com/csisim/csisim/controllers/internal/kubelet"
	"github.com/csisim/csisim/controllers/internal/nodelifecycle"
	"github.com/csisim/csisim/controllers/internal/protection"
	"github.com/csisim/csisim/controllers/internal/scheduler"
	"github.com/csisim/csisim/controllers/internal/workloads"
	"github.com/csisim/csisim/sim"
)

// Binder models the PersistentVolume controller.
func Binder(p *sim.Process) { binder.Run(p) }

// ClaimProtection keeps a deleted claim for as long as a scheduled pod refers to it.
func ClaimProtection(p *sim.Process) { protection.RunClaims(p) }

// VolumeProtection keeps a deleted volume for as long as it is Bound.
func VolumeProtection(p *sim.Process) { protection.RunVolumes(p) }

// AttributesClassProtection keeps a deleted VolumeAttributesClass for as long as it is named.
func AttributesClassProtection(p *sim.Process) { protection.RunAttributesClasses(p) }

// AttachDetach models the attach-detach controller.
func AttachDetach(p *sim.Process) { attachdetach.Run(p) }

// Scheduler models the scheduler's volume binding, limits and placement.
func Scheduler(p *sim.Process) { scheduler.Run(p) }

// Workloads models the controllers of StatefulSets, Deployments, ephemeral volumes, namespaces and garbage.
func Workloads(p *sim.Process) { workloads.Run(p) }

// NodeLifecycle models the node controller. In place of heartbeats, silent reports whether a
// node's kubelet is down. It is asked again whenever a process starts or dies.
func NodeLifecycle(silent func(node string) bool) func(*sim.Process) {
	return func(p *sim.Process) { nodelifecycle.Run(p, silent) }
}

// Kubelet models the kubelet of one node, whose files and containers outlive the process. Plugins
// lists the processes of its CSI node plugins, and must name each before it starts.
//
// powerOff ends the containers. Crash the process first, and tell the drivers' backends that their mounts are gone.
func Kubelet(node string, plugins func() []string) (main func(*sim.Process), powerOff func()) {
	machine := kubelet.NewMachine(node, plugins)
	return machine.Run, machine.PowerOff
}
