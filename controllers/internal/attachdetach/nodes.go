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
//     RemoveVolumeFromReportAsAttached, AddVolumeNode, SetVolumesMountedByNode
//
// Differs on purpose: a real kubelet writes its Node every five minutes even if nothing has changed, and the simulated
// one does not. The model acts as if it had seen that write, for as long as the Node is ready.

// statusReportPeriod is the default of the kubelet's nodeStatusReportFrequency.
const statusReportPeriod = 5 * time.Minute

// managedAnnotation is set by a kubelet that leaves attaching to this controller.
const managedAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"

// node is what the controller knows about a node. It is kept when the Node is deleted, so the volumes that the Node
// last listed as in use still count as mounted.
type node struct {
	name    string
	uid     types.UID
	managed bool
	// inUse is the Node's volumesInUse, and the volumes that have entered the actual state since the Node last changed.
	inUse []v1.UniqueVolumeName
	// listedInUse is volumesInUse alone, as of version, which arrived at changedAt.
	listedInUse []v1.UniqueVolumeName
	version     string
	changedAt   time.Time
	// nextReport is when the kubelet's periodic report will set inUse right.
	nextReport time.Time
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

// presumeInUse is for a volume that enters the actual state. It counts as mounted until the Node next changes.
func (n *node) presumeInUse(volume v1.UniqueVolumeName) {
	if !n.hasInUse(volume) {
		n.inUse = append(slices.Clip(n.inUse), volume)
	}
	n.nextReport = time.Now().Add(statusReportPeriod - time.Since(n.changedAt)%statusReportPeriod)
}

func (n *node) hasInUse(volume v1.UniqueVolumeName) bool {
	if n.ready && !time.Now().Before(n.nextReport) {
		n.inUse = n.listedInUse
	}
	return slices.Contains(n.inUse, volume)
}

func (c *controller) enqueueUnwanted(n *node) {
	for volumeName := range n.volumes {
		if v := c.volumes[volumeName]; v.desired[n.name] == nil {
			c.enqueue(v)
		}
	}
}

// noteNodeGone needs no handler upstream, whose reconciler reads the cache.
func (c *controller) noteNodeGone(n *node) {
	n.ready, n.outOfService = false, false
	c.enqueueUnwanted(n)
}

func (c *controller) syncNode(name string) error {
	n := c.node(name)
	object, err := c.nodeLister.Get(name)
	if apierrors.IsNotFound(err) {
		c.noteNodeGone(n)
		n.inUse = n.listedInUse
		n.managed = n.managed && n.desiredCount > 0
		return nil
	} else if err != nil {
		return err
	}
	// Upstream has handled the events of its first list by the time that it recovers its state.
	if n.version == object.ResourceVersion {
		return nil
	}
	c.enqueueUnwanted(n)
	n.inUse, n.listedInUse = object.Status.VolumesInUse, object.Status.VolumesInUse
	n.version, n.changedAt = object.ResourceVersion, time.Now()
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
		return c.forPods(podsByNode, name, c.leaveToPopulator)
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
