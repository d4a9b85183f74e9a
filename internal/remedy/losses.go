package remedy

import (
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/apiobject"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// losses compares the dump's disks and snapshots with what the mocks and the API server have at the end of a trial.
func (d *dump) losses(c *cluster.Cluster) (losses []string) {
	for _, object := range d.objects {
		ref := refOf(object)
		switch o := object.Object.(type) {
		case *corev1.PersistentVolume:
			losses = append(losses, diskLosses(c, ref, o)...)
		case *corev1.PersistentVolumeClaim:
			now, _ := c.Object(ref.String()) // The reference is that of a stored object.
			if claim, exists := now.(*corev1.PersistentVolumeClaim); exists && claim.Status.Phase == corev1.ClaimLost {
				losses = append(losses, ref.String()+" became Lost")
			} else if !exists && isInUse(c, o) {
				losses = append(losses, ref.String()+" went from under a running pod, and its volume will be reclaimed when that stops")
			}
		case *snapshotv1.VolumeSnapshotContent:
			mock, handle := mockNamed(c, o.Spec.Driver), apiobject.SnapshotHandle(o)
			switch {
			case mock == nil || handle == "":
			case !slices.ContainsFunc(mock.Snapshots(), func(s driver.Snapshot) bool { return s.ID == handle }):
				losses = append(losses, "the snapshot of "+ref.String()+" was deleted, with its data")
			case isGone(c, ref):
				losses = append(losses, "the snapshot of "+ref.String()+" was leaked")
			}
		}
	}
	return losses
}

func diskLosses(c *cluster.Cluster, ref trace.Ref, volume *corev1.PersistentVolume) (losses []string) {
	source := ptr.Deref(volume.Spec.CSI, corev1.CSIPersistentVolumeSource{})
	mock := mockNamed(c, source.Driver)
	if mock == nil {
		if now, _ := c.Object(ref.String()); now == nil || now.(*corev1.PersistentVolume).Status.Phase != volume.Status.Phase {
			return []string{"the fate of the storage behind " + ref.String() + " is unknown, as it is not a CSI volume"}
		}
		return nil
	}
	disk := "the disk of " + ref.String()
	if !slices.ContainsFunc(mock.Volumes(), func(v driver.Volume) bool { return v.ID == source.VolumeHandle }) {
		return []string{disk + " was deleted, with its data"}
	}
	if isGone(c, ref) {
		losses = append(losses, disk+" was leaked")
	}
	known, _ := c.Objects(names.VA) // The kind is built in.
	var nodes []string
	for _, attachment := range mock.Attachments() {
		if attachment.Volume != source.VolumeHandle {
			continue
		}
		nodes = append(nodes, attachment.NodeID)
		if !slices.ContainsFunc(known, func(object runtime.Object) bool {
			spec := object.(*storagev1.VolumeAttachment).Spec
			return spec.NodeName == attachment.NodeID && ptr.Deref(spec.Source.PersistentVolumeName, "") == volume.Name
		}) {
			losses = append(losses, fmt.Sprintf("%s stayed attached to %s with no VolumeAttachment", disk, attachment.NodeID))
		}
	}
	if len(nodes) > 1 && apiobject.IsForOneNode(volume) {
		losses = append(losses, disk+" was attached twice")
	}
	for _, mount := range mock.Mounts() {
		if mount.Volume == source.VolumeHandle && mock.Attaches() && !slices.Contains(nodes, mount.Node) {
			return append(losses, fmt.Sprintf("%s was detached from %s while mounted", disk, mount.Node))
		}
	}
	return losses
}

func isInUse(c *cluster.Cluster, claim *corev1.PersistentVolumeClaim) bool {
	pods, _ := c.Objects(names.Pod) // The kind is built in.
	return slices.ContainsFunc(pods, func(object runtime.Object) bool {
		pod := object.(*corev1.Pod)
		return pod.Namespace == claim.Namespace && pod.Status.Phase == corev1.PodRunning && slices.Contains(apiobject.ClaimNames(pod), claim.Name)
	})
}

func isGone(c *cluster.Cluster, ref trace.Ref) bool {
	object, err := c.Object(ref.String())
	return object == nil && err == nil
}

func mockNamed(c *cluster.Cluster, name string) *driver.Mock {
	for _, d := range c.Drivers() {
		if d.Name == name {
			return d.Mock
		}
	}
	return nil
}
