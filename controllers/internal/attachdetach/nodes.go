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

// managedAnnotation is how a kubelet leaves attaching to this controller.
const managedAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"

// node outlives its Node object: what a deleted node last had in use still counts as mounted.
type node struct {
	name    string
	uid     types.UID
	managed bool
	inUse   []v1.UniqueVolumeName
	// ready and outOfService are both false once the Node is gone.
	ready, outOfService bool
	// demands and volumes are the node's share of the desired and of the actual state.
	demands int
	volumes sets.Set[v1.UniqueVolumeName]

	// reported is what volumesAttached should say. It is nil until there was something to say.
	reported    sets.Set[v1.UniqueVolumeName]
	outOfDate   bool
	refreshedAt time.Time
}

func (c *controller) syncNode(name string) error {
	n := c.node(name)
	for volumeName := range n.volumes {
		if v := c.volumes[volumeName]; v.desired[name] == nil {
			c.wake(v)
		}
	}
	object, err := c.nodeLister.Get(name)
	if apierrors.IsNotFound(err) {
		n.ready, n.outOfService = false, false
		n.managed = n.managed && n.demands > 0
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
		c.outdate(n)
	}
	n.uid = object.UID
	if !n.managed && metav1.HasAnnotation(object.ObjectMeta, managedAnnotation) {
		n.managed = true
		return c.syncPods(podsByNode, name)
	}
	return nil
}

func (c *controller) report(n *node, volume v1.UniqueVolumeName) {
	if n.reported == nil {
		n.reported = sets.New[v1.UniqueVolumeName]()
	}
	if !n.reported.Has(volume) {
		n.reported.Insert(volume)
		c.outdate(n)
	}
}

func (c *controller) withdraw(n *node, volume v1.UniqueVolumeName) {
	if n.reported.Has(volume) {
		n.reported.Delete(volume)
		c.outdate(n)
	}
}

func (c *controller) outdate(n *node) {
	n.outOfDate = true
	c.reconciler.Add(n.name)
}

// refreshStatus is the write with which a pass of the real reconciler ends.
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
