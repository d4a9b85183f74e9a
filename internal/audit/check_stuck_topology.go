package audit

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// misplacedVolumeHoldsUp files a pod that cannot be scheduled because its volume was made for the one node
// that the pod may run on, in a place that this node does not reach. The pod's claims must be bound.
func (w waiter) misplacedVolumeHoldsUp(p *podRecord) {
	name := p.Spec.NodeSelector[corev1.LabelHostname]
	if name == "" {
		return
	}
	node := w.node(name)
	for _, claimName := range p.claimNames() {
		c := w.claims.named(p.Namespace, claimName)
		v := w.volumes.named("", c.Spec.VolumeName)
		// A node that went away meanwhile may have come back in another zone.
		if c.Annotations[storagehelpers.AnnSelectedNode] != name || v.disk == nil || node.object == nil || node.troubled > c.created {
			continue
		}
		provisioned := v.Annotations[storagehelpers.AnnDynamicallyProvisioned] != "" && v.created > c.created
		if !provisioned || !w.selectedOnly(c, name) || storagehelpers.CheckNodeAffinity(v.PersistentVolume, node.object.Labels) == nil {
			continue
		}
		w.family = v.disk.family
		w.heldUp(blameDriver, "its volume was made where its node cannot reach it",
			fmt.Sprintf("%s was provisioned for node %s, but the topology that CreateVolume gave volume %s leaves that node out. "+
				"Make the volume in the first preferred topology, and if that is too wide, give the provisioner --strict-topology.",
				c.ref, name, v.disk.id),
			append(v.disk.family.lastCall((*call).creates).steps(), v.created)...)
		return
	}
}

// selectedOnly reports whether a claim has never been meant for another node. If it has, an earlier call
// may rightly have made the volume there.
func (l *ledger) selectedOnly(c *claimRecord, node string) bool {
	for n := c.created; n <= l.now.N; n++ {
		for _, change := range l.at(n).Changes {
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
