package state

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// IsReady reports whether the node's Ready condition is True.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// IsOutOfService reports whether the node has the out-of-service taint.
func IsOutOfService(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}

// UserTook reports whether the scenario itself took step n.
func (st *State) UserTook(n int) bool { return IsByUser(st.Step(n)) }

// AttachRequired reports whether Kubernetes attaches a driver's volumes. It does if the driver has no CSIDriver object.
func (st *State) AttachRequired(driver string) bool {
	object := st.csiDrivers[driver]
	return object == nil || object.Spec.AttachRequired == nil || *object.Spec.AttachRequired
}

// RequiresRepublish reports whether a driver's CSIDriver asks the kubelet to repeat NodePublishVolume.
func (st *State) RequiresRepublish(driver string) bool {
	object := st.csiDrivers[driver]
	return object != nil && ptr.Deref(object.Spec.RequiresRepublish, false)
}

// LiveClaim returns the claim of a volume's claimRef, unless it is gone or has another volume.
func (st *State) LiveClaim(volume *corev1.PersistentVolume) *PVC {
	ref := volume.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	c := st.claims.named(ref.Namespace, ref.Name)
	if c == nil || c.removedAt > 0 || c.UID != ref.UID || c.Spec.VolumeName != "" && c.Spec.VolumeName != volume.Name {
		return nil
	}
	return c
}

// DerivesFrom reports whether a sidecar derived the name from a UID, which it may have truncated.
func (cn *CSIName) DerivesFrom(uid types.UID) bool {
	tail := cn.name[strings.LastIndexByte(cn.name, '-')+1:]
	return uid != "" &&
		(strings.HasSuffix(cn.name, string(uid)) ||
			tail != "" && tail[0] == uid[0] && strings.HasPrefix(strings.ReplaceAll(string(uid), "-", ""), tail))
}

// ClaimOf returns the claim that a name was derived from, or nil.
func (st *State) ClaimOf(cn *CSIName) *PVC {
	if at := slices.IndexFunc(st.claims.all, func(c *PVC) bool { return cn.DerivesFrom(c.UID) }); at >= 0 {
		return st.claims.all[at]
	}
	return nil
}

func (p *Pod) finished() bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// ClaimNames returns the names of the pod's claims, including those of its ephemeral volumes.
func (p *Pod) ClaimNames() (claims []string) {
	for i := range p.Spec.Volumes {
		if volume := &p.Spec.Volumes[i]; volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			claims = append(claims, p.Name+"-"+volume.Name)
		}
	}
	return claims
}

// Uses reports whether the pod names a claim.
func (p *Pod) Uses(namespace, name string) bool {
	return p.Namespace == namespace && slices.Contains(p.ClaimNames(), name)
}

// UsersOf returns every pod that has named the claim, oldest first.
func (st *State) UsersOf(c *PVC) List[*Pod] {
	return List[*Pod]{st.podsByClaim[types.NamespacedName{Namespace: c.Namespace, Name: c.Name}]}
}

// MayUse reports whether a pod names a claim that has ever had the disk.
func (st *State) MayUse(p *Pod, disk *Disk) bool {
	return slices.ContainsFunc(disk.pvNames, func(volume string) bool {
		return slices.ContainsFunc(st.claimsByVolume[volume], func(c *PVC) bool { return p.Uses(c.Namespace, c.Name) })
	})
}

// NeededOn reports whether a pod that is still on the node may need the disk.
func (st *State) NeededOn(node string, disk *Disk) bool {
	return slices.ContainsFunc(st.Node(node).pods, func(p *Pod) bool {
		// The kubelet gives up a volume that it never mounted only when the pod is removed.
		neverMounted := p.Status.Reason == "VolumeAttachmentLimitExceeded"
		return p.removedAt == 0 && (!p.finished() || p.deletedAt > 0 || neverMounted) && st.MayUse(p, disk)
	})
}

// IsExpanding reports whether a bound claim requests more storage than it has.
func (c *PVC) IsExpanding() bool {
	has := c.Status.Capacity.Storage()
	return c.Status.Phase == corev1.ClaimBound && !has.IsZero() && c.Spec.Resources.Requests.Storage().Cmp(*has) > 0
}

// IsModifying reports whether a bound claim names a VolumeAttributesClass that it does not have yet.
func (c *PVC) IsModifying() bool {
	wanted := ptr.Deref(c.Spec.VolumeAttributesClassName, "")
	return c.Status.Phase == corev1.ClaimBound && wanted != "" &&
		wanted != ptr.Deref(c.Status.CurrentVolumeAttributesClassName, "")
}

// IsRestarting reports whether a pod waits for its volumes again, as after its node's reboot. Its phase stays Running.
func (p *Pod) IsRestarting() bool {
	statuses := p.Status.ContainerStatuses
	return p.Status.Phase == corev1.PodRunning && len(statuses) > 0 &&
		!slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Waiting == nil && s.State.Terminated == nil })
}

// AwaitsDeletion reports whether the provisioner should now delete the volume.
func (v *PV) AwaitsDeletion() bool {
	if v.disk == nil || v.Status.Phase != corev1.VolumeReleased ||
		v.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return false
	}
	d := v.disk.csiName.driver
	return d.provisions && v.Annotations[storagehelpers.AnnDynamicallyProvisioned] == d.name
}

// ClaimByUID returns the claim that a reference names by its UID, removed or not, or nil.
func (st *State) ClaimByUID(ref *corev1.ObjectReference) *PVC {
	if ref == nil {
		return nil
	}
	return st.claimsByUID[ref.UID]
}

// IsByUser reports whether the scenario itself took a step.
func IsByUser(step *trace.Step) bool { return step.Process == string(names.User) }

// DiskOf returns the disk that a PersistentVolume points to, or nil if the trace has not shown it.
func (st *State) DiskOf(volume *corev1.PersistentVolume) *Disk {
	if source := volume.Spec.CSI; source != nil {
		if d := st.DriverNamed(source.Driver); d != nil {
			return d.byID[source.VolumeHandle]
		}
	}
	return nil
}

// AttachmentsOf returns every VolumeAttachment that a PersistentVolume of that name has had.
func (st *State) AttachmentsOf(volume string) List[*Attachment] {
	return List[*Attachment]{st.attachmentsByVolume[volume]}

}

// CSINameFor returns the name that a sidecar derived from the UID of a claim or a VolumeSnapshot, or nil.
func (d *Driver) CSINameFor(uid types.UID) *CSIName {
	return List[*CSIName]{d.csiNames}.Find(func(cn *CSIName) bool { return cn.DerivesFrom(uid) })
}
