package kubelet

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// Upstream:
//   - pkg/kubelet/kubelet_node_status.go: registerWithAPIServer, initialNode, tryUpdateNodeStatus,
//     markVolumesFromNode
//   - pkg/kubelet/nodestatus/setters.go: ReadyCondition, VolumesInUse
//   - pkg/volume/csi/nodeinfomanager/nodeinfomanager.go: updateNodeIDInNode, removeNodeIDFromNode,
//     updateTopologyLabels
//
// Differs on purpose: there are no heartbeats and no node Lease. The Node is patched when something in it has to
// change, and has a fixed capacity.

const (
	maxPods = 110

	controllerManagedAnnotation = "volumes.kubernetes.io/controller-managed-attach-detach"
	nodeIDAnnotation            = "csi.volume.kubernetes.io/nodeid"
)

type nodeState struct {
	// object is the latest version seen. It stays when the Node is deleted.
	object *v1.Node
	// stale is set by a failed write, which may have been stored all the same. The Node is then read again.
	stale bool
	// inUse is what volumesInUse is sure to hold.
	inUse []v1.UniqueVolumeName
	// initialized is set once the labels and capacity have been written. They are then the user's to change.
	initialized bool
	// csiNode is the CSINode as last read or written, and nil after a failure.
	csiNode *storagev1.CSINode
}

// registerNode creates the Node or takes over the existing one. It runs only at start-up, so a Node that is deleted
// under a running kubelet stays deleted. It reports false if the process died.
func (k *kubelet) registerNode(ctx context.Context) bool {
	nodes := k.client.CoreV1().Nodes()
	node, err := k.nodeLister.Get(k.machine.name)
	for pause := 200 * time.Millisecond; err != nil; pause = min(2*pause, 7*time.Second) {
		node = &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: k.machine.name}}
		k.setInitialFields(node)
		setReady(node)
		node, err = nodes.Create(ctx, node, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			node, err = nodes.Get(ctx, k.machine.name, metav1.GetOptions{})
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Unable to register node with API server")
			if !k.process.Sleep("register node", pause) {
				return false
			}
		}
	}
	k.node.object = node
	k.nodeWorker.add(node.Name)
	k.csiNodeWorker.add(node.Name)
	return ctx.Err() == nil
}

func (k *kubelet) setInitialFields(node *v1.Node) {
	node.Status.NodeInfo.KubeletVersion = k.process.Release().GitVersion()
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, controllerManagedAnnotation, "true")
	for key, value := range labels.Merge(labels.Set{
		v1.LabelHostname: node.Name,
		v1.LabelOSStable: "linux", "beta.kubernetes.io/os": "linux",
		v1.LabelArchStable: "amd64", "beta.kubernetes.io/arch": "amd64",
	}, k.machine.Labels) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	node.Status.Capacity = v1.ResourceList{
		v1.ResourcePods:   *resource.NewQuantity(maxPods, resource.DecimalSI),
		v1.ResourceCPU:    resource.MustParse("256"),
		v1.ResourceMemory: resource.MustParse("1Ti"),
	}
	node.Status.Allocatable = node.Status.Capacity.DeepCopy()
}

// setReady sets the Ready condition, and reports whether that changed it.
func setReady(node *v1.Node) bool {
	now := metav1.Now().Rfc3339Copy()
	ready := v1.NodeCondition{
		Type: v1.NodeReady, Status: v1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status",
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	switch i := slices.IndexFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady }); {
	case i < 0:
		node.Status.Conditions = append(node.Status.Conditions, ready)
	case node.Status.Conditions[i].Status != v1.ConditionTrue:
		node.Status.Conditions[i] = ready
	default:
		return false
	}
	return true
}

func (k *kubelet) observeNode(name string) {
	if node, err := k.nodeLister.Get(name); err == nil {
		k.updateCachedNode(node)
		k.nodeWorker.add(name)
	}
}

func (k *kubelet) updateCachedNode(node *v1.Node) {
	k.node.object = newer(k.node.object, node)
	k.enqueueUnattached()
}

func (k *kubelet) enqueueUnattached() {
	for name, volume := range k.volumes {
		if !volume.attached {
			k.volumeWorkers.add(string(name))
		}
	}
}

// syncNode keeps the Node Ready, and keeps its volumesInUse and its drivers' labels up to date.
func (k *kubelet) syncNode(ctx context.Context, name string) (time.Duration, error) {
	if k.node.stale {
		node, err := k.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if ctx.Err() != nil || err != nil {
			return 0, ignoreNotFound(err)
		}
		k.updateCachedNode(node)
		k.node.stale = false
	}
	old, drivers, inUse := k.node.object, maps.Clone(k.drivers), k.volumesInUse()
	node := old.DeepCopy()
	if !k.node.initialized {
		k.setInitialFields(node)
	}
	recovered := setReady(node)
	node.Status.VolumesInUse = inUse
	if err := recordDrivers(node, drivers); err != nil {
		return 0, err
	}
	k.node.inUse = slices.DeleteFunc(k.node.inUse, func(name v1.UniqueVolumeName) bool { return !slices.Contains(inUse, name) })

	if !sameEncoding(old, node) {
		// The patch does not depend on the version, and without that it is the same in many runs.
		unversioned := *old
		unversioned.ResourceVersion, node.ResourceVersion = "", ""
		patch, err := twoWayPatch(&unversioned, node)
		if err != nil {
			return 0, err
		}
		node, err = k.client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch,
			metav1.PatchOptions{}, "status")
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if err != nil {
			k.node.stale = true
			return 0, ignoreNotFound(err)
		}
		k.node.object = newer(k.node.object, node)
	}
	k.node.initialized, k.node.inUse = true, slices.Clone(inUse)
	k.enqueueUnattached()
	if recovered {
		k.recorder.Eventf(node, v1.EventTypeNormal, "NodeReady", "Node %s status is now: NodeReady", name)
	}
	for _, driver := range drivers {
		if driver != nil && !driver.labelled {
			driver.labelled = true
			k.csiNodeWorker.add(name)
		}
	}
	return 0, nil
}

// volumesInUse lists the attachable volumes that are wanted, or may still be mounted.
func (k *kubelet) volumesInUse() []v1.UniqueVolumeName {
	return slices.DeleteFunc(sortedKeys(k.volumes), func(name v1.UniqueVolumeName) bool { return !k.attachable(k.volumes[name]) })
}

// recordDrivers sets the drivers' node ids and topology labels. The labels of a driver that has deregistered stay.
func recordDrivers(node *v1.Node, drivers map[string]*registration) error {
	ids := map[string]string{}
	if text := node.Annotations[nodeIDAnnotation]; text != "" && json.Unmarshal([]byte(text), &ids) != nil || ids == nil {
		// A damaged annotation must not keep the rest of the Node from being written.
		ids = map[string]string{}
	}
	for _, name := range sortedKeys(drivers) {
		switch driver := drivers[name]; {
		case driver == nil:
			delete(ids, name)
		case !driver.labelled:
			ids[name] = driver.nodeID
			for key, value := range driver.topology {
				metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
			}
		}
	}
	if len(ids) == 0 {
		delete(node.Annotations, nodeIDAnnotation)
		return nil
	}
	text, err := json.Marshal(ids)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, nodeIDAnnotation, string(text))
	return err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
