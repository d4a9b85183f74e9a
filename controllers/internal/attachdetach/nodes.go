package attachdetach

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Upstream:
//   - pkg/controller/volume/attachdetach/attach_detach_controller.go: nodeAdd, nodeUpdate, nodeDelete,
//     processVolumesInUse, addNodeToDswp
//   - pkg/controller/volume/attachdetach/statusupdater/node_status_updater.go: UpdateNodeStatuses,
//     UpdateNodeStatusForNode
//   - pkg/controller/volume/attachdetach/cache/actual_state_of_world.go: AddVolumeToReportAsAttached,
//     RemoveVolumeFromReportAsAttached

// managedAnnotation is set by a kubelet that leaves attaching to this controller.
const managedAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"

// node is what the controller knows about a node. It is kept when the Node is deleted, so the volumes that the Node
// last listed as in use still count as mounted.
type node struct {
	name    string
	uid     types.UID
	managed bool
	inUse   []v1.UniqueVolumeName
	// ready and outOfService are both false once the Node is gone.
	ready, outOfService bool
	// desiredCount counts the node's volumes in the desired state, and volumes names those in the actual state.
	desiredCount int
	volumes      sets.Set[v1.UniqueVolumeName]

	// reported is what volumesAttached should list. It is nil until a volume has been attached to the node.
	reported    sets.Set[v1.UniqueVolumeName]
	outOfDate   bool
	refreshedAt time.Time
}

func (c *controller) syncNode(name string) error {
	n := c.node(name)
	for volumeName := range n.volumes {
		if v := c.volumes[volumeName]; v.desired[name] == nil {
			c.enqueue(v)
		}
	}
	object, err := c.nodeLister.Get(name)
	if apierrors.IsNotFound(err) {
		n.ready, n.outOfService = false, false
		n.managed = n.managed && n.desiredCount > 0
		return nil
	} else if err != nil {
		return err
	}

	n.inUse = object.Status.VolumesInUse
	n.ready = slices.ContainsFunc(object.Status.Conditions, func(condition v1.NodeCondition) bool {
		return condition.Type == v1.NodeReady && condition.Status == v1.ConditionTrue
	})
	n.outOfService = slices.ContainsFunc(object.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Key == v1.TaintNodeOutOfService
	})
	// A Node that registers again has lost its volumesAttached.
	if n.uid != object.UID && n.reported != nil {
		c.markOutOfDate(n)
	}
	n.uid = object.UID
	if !n.managed && metav1.HasAnnotation(object.ObjectMeta, managedAnnotation) {
		n.managed = true
		return c.syncPods(podsByNode, name)
	}
	return nil
}

func (c *controller) reportAsAttached(n *node, volume v1.UniqueVolumeName) {
	if n.reported == nil {
		n.reported = sets.New[v1.UniqueVolumeName]()
	}
	if !n.reported.Has(volume) {
		n.reported.Insert(volume)
		c.markOutOfDate(n)
	}
}

func (c *controller) stopReporting(n *node, volume v1.UniqueVolumeName) {
	if n.reported.Has(volume) {
		n.reported.Delete(volume)
		c.markOutOfDate(n)
	}
}

func (c *controller) markOutOfDate(n *node) {
	n.outOfDate = true
	c.reconciler.Add(n.name)
}

// refreshStatus makes the status update that ends each pass of the real reconciler.
func (c *controller) refreshStatus(ctx context.Context, n *node) error {
	if !n.outOfDate {
		return nil
	}
	err := c.writeStatus(ctx, n)
	n.refreshedAt = time.Now()
	return err
}

// writeStatus patches volumesAttached if it is out of date. The patch is the difference from
// the cached Node, as in the real controller, so a stale cache can make it empty.
func (c *controller) writeStatus(ctx context.Context, n *node) error {
	if !n.outOfDate {
		return nil
	}
	n.outOfDate = false
	cached, err := c.nodeLister.Get(n.name)
	if err == nil {
		var attached []v1.AttachedVolume
		for _, name := range sets.List(n.reported) {
			attached = append(attached, v1.AttachedVolume{Name: name})
		}
		patch := []byte("{}")
		if !slices.Equal(attached, cached.Status.VolumesAttached) {
			list, err := json.Marshal(attached)
			if err != nil {
				return err
			}
			patch = fmt.Appendf(nil, `{"status":{"volumesAttached":%s}}`, list)
		}
		_, err = c.client.CoreV1().Nodes().PatchStatus(ctx, n.name, patch)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		n.outOfDate = true
		return fmt.Errorf("updating volumesAttached of node %q: %w", n.name, err)
	}
	return nil
}
