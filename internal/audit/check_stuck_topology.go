package audit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/csisim/csisim/internal/audit/state"
	"github.com/csisim/csisim/internal/names"
)

// checkVolumeTopology reports a pod that cannot be scheduled because its volume was provisioned for the only node that
// the pod may run on, but in a topology that excludes that node. The pod's claims must be bound.
func (w stuckObject) checkVolumeTopology(p *state.Pod) {
	name := p.Spec.NodeSelector[corev1.LabelHostname]
	if name == "" {
		return
	}
	node := w.Node(name)
	for _, claimName := range p.ClaimNames() {
		c := w.PVC(p.Namespace, claimName)
		v := w.PV(c.Spec.VolumeName)
		// A node that went away meanwhile may have come back in another zone.
		if c.Annotations[storagehelpers.AnnSelectedNode] != name || v.Disk() == nil ||
			node.Object() == nil || node.UnavailableAt() > c.CreatedAt() {
			continue
		}
		provisioned := v.Annotations[storagehelpers.AnnDynamicallyProvisioned] != "" && v.CreatedAt() > c.CreatedAt()
		if !provisioned || !w.selectedOnly(c, name) ||
			storagehelpers.CheckNodeAffinity(v.PersistentVolume, node.Object().Labels) == nil {
			continue
		}
		w.csiName = v.Disk().CSIName()
		w.reportStuck(names.Driver, "its volume was made where its node cannot reach it",
			fmt.Sprintf("%s was provisioned for node %s, but the topology that CreateVolume gave volume %s leaves that node out. "+
				"Make the volume in the first preferred topology, and if that is too wide, give the provisioner --strict-topology.",
				c.Ref(), name, v.Disk().ID()),
			append(v.Disk().CSIName().LastCall((*state.Call).Creates).Steps(), v.CreatedAt())...)
		return
	}
}

// selectedOnly reports whether a claim has never been meant for another node. If it has, an earlier call
// may rightly have made the volume there.
func (au *auditor) selectedOnly(c *state.PVC, node string) bool {
	for n := c.CreatedAt(); n <= au.Current().N; n++ {
		for _, change := range au.Step(n).Changes {
			claim, ok := change.After.(*corev1.PersistentVolumeClaim)
			if !ok || claim.UID != c.UID {
				continue
			}
			selected := claim.Annotations[storagehelpers.AnnSelectedNode]
			// A claim that was ever offered to a provisioner without a node binds at once, wherever the driver likes.
			if selected != node && (selected != "" || claim.Annotations[storagehelpers.AnnStorageProvisioner] != "") {
				return false
			}
		}
	}
	return true
}
