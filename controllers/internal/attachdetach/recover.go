package attachdetach

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/attach_detach_controller.go: populateActualStateOfWorld,
//     populateDesiredStateOfWorld, processVolumeAttachments

// recoverState rebuilds both states before the first reconciliation. A volume that a Node's status lists is attached.
// Any other VolumeAttachment comes from an interrupted operation, and is uncertain.
func (c *controller) recoverState() error {
	nodes, err := c.nodeLister.List(labels.Everything())
	if err != nil {
		return err
	}
	for _, node := range nodes {
		for _, attached := range node.Status.VolumesAttached {
			if strings.HasPrefix(string(attached.Name), pluginPrefix) {
				c.markAttached(c.volume(attached.Name), node.Name)
			} else {
				c.reportAsAttached(c.node(node.Name), attached.Name)
			}
		}
		if err := c.syncNode(node.Name); err != nil {
			return err
		}
	}

	c.forAllPods(c.addPod)

	attachments, err := c.attachmentLister.List(labels.Everything())
	if err != nil {
		return err
	}
	for _, attachment := range attachments {
		name := attachment.Spec.Source.PersistentVolumeName
		if name == nil {
			continue
		}
		// Without its PersistentVolume, a VolumeAttachment cannot be mapped to a volume, so it is never deleted.
		pv, err := c.volumeLister.Get(*name)
		if err != nil || !c.attachable(pv) {
			continue
		}
		if v := c.volume(uniqueName(pv)); v.actual[attachment.Spec.NodeName] == nil {
			v.spec = pv
			c.markUncertain(v, attachment.Spec.NodeName)
		}
	}

	for _, v := range c.volumes {
		for _, node := range v.attachedNodes() {
			if wanted := v.desired[node]; wanted != nil {
				v.spec = wanted.spec
			}
		}
		c.enqueue(v)
	}
	return nil
}
