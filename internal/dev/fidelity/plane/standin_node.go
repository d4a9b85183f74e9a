package plane

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

// register creates a Node that is ready, and its CSINode.
func (g *Group) register(name string, drivers []driver.Driver) error {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"},
			Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
		},
		Status: corev1.NodeStatus{
			Capacity: corev1.ResourceList{"cpu": resource.MustParse("64"), "memory": resource.MustParse("256Gi"),
				"pods": resource.MustParse("110")},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now(),
					LastTransitionTime: metav1.Now()},
			},
		},
	}
	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	ids, host := map[string]string{}, nodeHost{g.ctx, name}
	for _, d := range drivers {
		identity, err := d.Identity(host).GetPluginInfo(g.ctx, &csi.GetPluginInfoRequest{})
		if err != nil {
			return err
		}
		info, err := d.Node(host).NodeGetInfo(g.ctx, &csi.NodeGetInfoRequest{})
		if err != nil {
			return err
		}
		segments := info.GetAccessibleTopology().GetSegments()
		maps.Copy(node.Labels, segments)
		entry := storagev1.CSINodeDriver{Name: identity.GetName(), NodeID: info.GetNodeId(),
			TopologyKeys: slices.Sorted(maps.Keys(segments))}
		if limit := info.GetMaxVolumesPerNode(); limit > 0 {
			entry.Allocatable = &storagev1.VolumeNodeResources{Count: new(int32(limit))}
		}
		csiNode.Spec.Drivers, ids[entry.Name] = append(csiNode.Spec.Drivers, entry), entry.NodeID
	}
	encoded, _ := json.Marshal(ids) // Strings always encode.
	node.Annotations["csi.volume.kubernetes.io/nodeid"] = string(encoded)

	client := g.plane.Client
	node, err := client.CoreV1().Nodes().Create(g.ctx, node, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	g.starting = append(g.starting, func() error {
		node, err := client.CoreV1().Nodes().Get(g.ctx, name, metav1.GetOptions{})
		if err == nil && len(node.Spec.Taints) > 0 {
			return fmt.Errorf("node %s still has the taint %s", name, node.Spec.Taints[0].Key)
		}
		return err
	})
	csiNode.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID}}
	_, err = client.StorageV1().CSINodes().Create(g.ctx, csiNode, metav1.CreateOptions{})
	return err
}

// nodeHost implements as much of driver.Host as NodeGetInfo needs.
type nodeHost struct {
	ctx  context.Context
	name string
}

func (h nodeHost) Context() context.Context { return h.ctx }

func (h nodeHost) Node() string { return h.name }

func (h nodeHost) Pause(_, _ string) error { return nil }

func (h nodeHost) Report(trace.Effect) {}
