// Package kubelet models the storage part of a kubelet.
package kubelet

import (
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim"
)

// Run registers a node, and the drivers that run in the named processes on it.
func Run(p *sim.Process, name string, plugins []string) {
	ctx := p.Context()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, plugin := range plugins {
		conn := p.Dial(plugin, sim.DialOptions{})
		identity, err := csi.NewIdentityClient(conn).GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
		if err != nil {
			p.Exit(err.Error())
		}
		info, err := csi.NewNodeClient(conn).NodeGetInfo(ctx, &csi.NodeGetInfoRequest{})
		if err != nil {
			p.Exit(err.Error())
		}
		segments := info.GetAccessibleTopology().GetSegments()
		maps.Copy(node.Labels, segments)
		csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, storagev1.CSINodeDriver{
			Name: identity.GetName(), NodeID: info.GetNodeId(), TopologyKeys: slices.Sorted(maps.Keys(segments)),
		})
	}
	if _, err := p.Client().CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		p.Exit(err.Error())
	}
	if _, err := p.Client().StorageV1().CSINodes().Create(ctx, csiNode, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		p.Exit(err.Error())
	}
}
