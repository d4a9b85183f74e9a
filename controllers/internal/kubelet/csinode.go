package kubelet

import (
	"context"
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Upstream:
//   - pkg/volume/csi/nodeinfomanager/nodeinfomanager.go: tryUpdateCSINode, CreateCSINode, installDriverToCSINode,
//     uninstallDriverFromCSINode
//
// Differs on purpose: CSI migration is absent, so the CSINode has no migrated-plugins annotation.

// syncCSINode lists the registered drivers in the CSINode. An entry that an earlier kubelet wrote stays until its
// driver registers or deregisters.
func (k *kubelet) syncCSINode(ctx context.Context, name string) (time.Duration, error) {
	csiNodes := k.client.StorageV1().CSINodes()
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: name, UID: k.node.object.UID}
	current := k.node.csiNode
	k.node.csiNode = nil
	var err error
	if current == nil {
		current, err = csiNodes.Get(ctx, name, metav1.GetOptions{})
	}
	missing := apierrors.IsNotFound(err)
	isOwner := func(o metav1.OwnerReference) bool { return o.UID == owner.UID }
	if err == nil && !slices.ContainsFunc(current.OwnerReferences, isOwner) {
		// The CSINode belongs to an earlier Node of this name, so the garbage collector would delete it anyway.
		missing, err = true, csiNodes.Delete(ctx, name, metav1.DeleteOptions{})
	}
	if ctx.Err() != nil || ignoreNotFound(err) != nil {
		return 0, err
	}
	if missing {
		current = &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{owner}}}
	}

	wanted := current.DeepCopy()
	wanted.Spec.Drivers = k.driverEntries(wanted.Spec.Drivers)
	switch {
	case missing:
		current, err = csiNodes.Create(ctx, wanted, metav1.CreateOptions{})
	case !equality.Semantic.DeepEqual(current.Spec, wanted.Spec):
		current, err = csiNodes.Update(ctx, wanted, metav1.UpdateOptions{})
	}
	if ctx.Err() != nil || err != nil {
		return 0, err
	}
	k.node.csiNode = current
	return 0, nil
}

func (k *kubelet) driverEntries(entries []storagev1.CSINodeDriver) []storagev1.CSINodeDriver {
	for _, name := range sortedKeys(k.drivers) {
		driver := k.drivers[name]
		i := slices.IndexFunc(entries, func(entry storagev1.CSINodeDriver) bool { return entry.Name == name })
		switch {
		case driver == nil && i >= 0:
			entries = slices.Delete(entries, i, i+1)
		case driver == nil || !driver.labelled:
			// The entry waits until the Node has the driver's labels, because whoever reads the topology keys here
			// looks them up there.
		case i < 0:
			entries = append(entries, driver.entry())
		case entries[i].NodeID == driver.nodeID && slices.Equal(entries[i].TopologyKeys, sortedKeys(driver.topology)):
			entries[i] = driver.entry()
		default:
			// The API lets such an entry be removed and added again, but not changed.
			entries = slices.Delete(entries, i, i+1)
			k.csiNodeWorker.add(k.machine.name)
		}
	}
	return entries
}
