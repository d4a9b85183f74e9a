package audit

import (
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/sim/trace"
)

// driverLedger is one driver with its backend.
type driverLedger struct {
	name string
	// prefix starts the names of its processes.
	prefix string
	// These are its capabilities.
	provisions, attaches, stages               bool
	expands, nodeExpands, modifies             bool
	expandsOnline, expandsOffline, hasTopology bool
	// listedPluginCapabilities is false if nobody asked, as for a driver with no controller.
	listedPluginCapabilities bool
	// standsIn says that it has no node plugin, so that csisim's own answers the Node calls.
	standsIn bool
	// topologyPrefix is that of the first topology key that it returned with one.
	topologyPrefix string
	// snapshots is the same driver with its snapshots for disks, since they come and go as volumes do. It is nil in that one.
	snapshots *driverLedger
	// untagged and unsized say that it has answered for a copy or a size that its backend says nothing of.
	untagged, unsized bool
	// reports are the layers in which it tells the backend's true state. In the others, the
	// ledger takes its answers for the truth.
	reports layers
	// succeeded are the layers in which it has claimed to make something, and asked those in
	// which it was asked to.
	succeeded, asked layers
	// nodes gives the Kubernetes name for a CSI node id.
	nodes map[string]string
	// blurred says that nodes share an id, so that nothing on a node can be followed.
	blurred bool

	disks    []*disk
	byID     map[string]*disk
	families []*family
	byName   map[string]*family
}

// standInVersion is the vendor_version of the node plugin that csisim runs for a driver that has none.
const standInVersion = "stand-in"

// isStandIn reports whether a driver's process is csisim's own, whose answers say nothing about the driver.
func (l *ledger) isStandIn(process string) bool {
	return strings.Contains(process, "@") && l.driverAt(process).standsIn
}

// surveyDrivers reads ahead for what holds all through a run.
func (l *ledger) surveyDrivers() {
	for i := range l.steps {
		for _, served := range l.steps[i].Served {
			if served.Response != nil {
				l.surveyAnswer(l.at(served.Call), served)
			}
		}
	}
	for i := range l.steps {
		step := &l.steps[i]
		for _, effect := range step.Effects {
			if d := l.driverNamed(effect.Driver); d != nil && !byScenario(step, effect) {
				owner, _ := d.subjectOf(effect)
				owner.reports |= effectKinds[effect.Op].layer
			}
		}
		for _, change := range step.Changes {
			if node, ok := change.After.(*storagev1.CSINode); ok {
				for _, entry := range node.Spec.Drivers {
					l.driverNamed(entry.Name).identify(entry.NodeID, node.Name)
				}
			}
		}
	}
}

func (l *ledger) surveyAnswer(request *trace.Step, served trace.Served) {
	switch response := served.Response.(type) {
	case *csi.GetPluginInfoResponse:
		d := l.driverAt(request.Peer)
		d.name, d.snapshots.name = response.GetName(), response.GetName()
		d.standsIn = d.standsIn || response.GetVendorVersion() == standInVersion
	case *csi.GetPluginCapabilitiesResponse:
		d := l.driverAt(request.Peer)
		d.listedPluginCapabilities = true
		for _, capability := range response.GetCapabilities() {
			service, expansion := capability.GetService().GetType(), capability.GetVolumeExpansion().GetType()
			d.hasTopology = d.hasTopology || service == csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS
			d.expandsOnline = d.expandsOnline || expansion == csi.PluginCapability_VolumeExpansion_ONLINE
			d.expandsOffline = d.expandsOffline || expansion == csi.PluginCapability_VolumeExpansion_OFFLINE
		}
	case *csi.NodeGetInfoResponse:
		if _, node, ok := strings.Cut(request.Peer, "@"); ok {
			l.driverAt(request.Peer).identify(response.GetNodeId(), node)
		}
	case *csi.ControllerGetCapabilitiesResponse:
		d := l.driverAt(request.Peer)
		for _, capability := range response.GetCapabilities() {
			d.provisions = d.provisions || capability.GetRpc().GetType() == csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME
			d.attaches = d.attaches || capability.GetRpc().GetType() == csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME
			d.expands = d.expands || capability.GetRpc().GetType() == csi.ControllerServiceCapability_RPC_EXPAND_VOLUME
			d.modifies = d.modifies || capability.GetRpc().GetType() == csi.ControllerServiceCapability_RPC_MODIFY_VOLUME
			d.snapshots.provisions = d.snapshots.provisions || capability.GetRpc().GetType() == csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT
		}
	case *csi.NodeGetCapabilitiesResponse:
		d := l.driverAt(request.Peer)
		for _, capability := range response.GetCapabilities() {
			d.stages = d.stages || capability.GetRpc().GetType() == csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME
			d.nodeExpands = d.nodeExpands || capability.GetRpc().GetType() == csi.NodeServiceCapability_RPC_EXPAND_VOLUME
		}
	}
}

func (d *driverLedger) identify(id, node string) {
	if d == nil {
		return
	}
	if other, taken := d.nodes[id]; taken && other != node {
		d.blurred = true
	}
	d.nodes[id] = node
}

func (d *driverLedger) nodeOf(id string) string {
	if node, ok := d.nodes[id]; ok {
		return node
	}
	return id
}

// driverAt gives the driver that a process such as "other.csi.io/driver@node-1" belongs to.
func (l *ledger) driverAt(process string) *driverLedger {
	prefix := process[:strings.LastIndexByte(process, '/')+1]
	for _, d := range l.drivers {
		if d.prefix == prefix {
			return d
		}
	}
	d := &driverLedger{
		name: strings.TrimSuffix(prefix, "/"), prefix: prefix,
		nodes: map[string]string{}, byID: map[string]*disk{}, byName: map[string]*family{},
	}
	d.snapshots = &driverLedger{name: d.name, byID: map[string]*disk{}, byName: map[string]*family{}}
	l.drivers = append(l.drivers, d)
	return d
}

// driverNamed is nil for a driver that is not installed.
func (l *ledger) driverNamed(name string) *driverLedger {
	for _, d := range l.drivers {
		if d.name == name {
			return d
		}
	}
	return nil
}

// needsTruth is the undecided hook of checks that compare answers with the backend.
func needsTruth(d *driverLedger) string {
	switch silent := d.succeeded &^ d.reports; {
	case silent&volumeLayer != 0:
		return "does not report what its backend does to volumes"
	case silent&attachLayer != 0:
		return "does not report its backend's attachments"
	case silent&mountLayers != 0:
		return "does not report its mounts"
	case d.snapshots.succeeded&^d.snapshots.reports != 0:
		return "does not report its snapshots"
	case d.unsized:
		return needsSizes(d)
	}
	return needsNodes(d)
}

// needsNodes is the undecided hook of checks that follow a volume from node to node.
func needsNodes(d *driverLedger) string {
	if d.blurred {
		return "gives several nodes one id"
	}
	return ""
}
