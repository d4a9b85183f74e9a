package state

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

// Lifetime is the history of one API object. An object that reuses a name has a Lifetime of its own.
type Lifetime struct {
	ref                                        trace.Ref
	createdAt, writtenAt, deletedAt, removedAt int
	finalizerForced                            bool
}

// lifetime lets a record embed Lifetime as an unexported field, which another package cannot assign.
type lifetime = Lifetime

// Lifetime returns the part of a record that all kinds have in common.
func (lt *Lifetime) Lifetime() *Lifetime { return lt }

// Ref returns the object's kind and name.
func (lt *Lifetime) Ref() trace.Ref { return lt.ref }

// CreatedAt returns the step of the object's first write.
func (lt *Lifetime) CreatedAt() int { return lt.createdAt }

// WrittenAt returns the step of the object's latest write.
func (lt *Lifetime) WrittenAt() int { return lt.writtenAt }

// DeletedAt returns the step at which the object's deletion was requested.
func (lt *Lifetime) DeletedAt() int { return lt.deletedAt }

// RemovedAt returns the step at which the object left the store.
func (lt *Lifetime) RemovedAt() int { return lt.removedAt }

// FinalizerForced reports whether the user took a finalizer off the object.
func (lt *Lifetime) FinalizerForced() bool { return lt.finalizerForced }

// PVC is the latest version of a PersistentVolumeClaim, with its history.
type PVC struct {
	lifetime
	*corev1.PersistentVolumeClaim
	boundAt int
}

// BoundAt returns the step at which the claim got a spec.volumeName.
func (c *PVC) BoundAt() int { return c.boundAt }

// PV is the latest version of a PersistentVolume, with its history.
type PV struct {
	lifetime
	*corev1.PersistentVolume
	disk                   *Disk
	everRetain, everDelete bool
	releasedAt             int
}

// Disk returns the volume in the backend. It is nil unless that belongs to an installed driver.
func (v *PV) Disk() *Disk { return v.disk }

// EverRetain reports whether the reclaim policy has ever been other than Delete.
func (v *PV) EverRetain() bool { return v.everRetain }

// EverDelete reports whether the reclaim policy has ever been Delete.
func (v *PV) EverDelete() bool { return v.everDelete }

// ReleasedAt returns the step at which the volume first became Released.
func (v *PV) ReleasedAt() int { return v.releasedAt }

// Pod is the latest version of a pod, with its history.
type Pod struct {
	lifetime
	*corev1.Pod
	scheduledAt, endedAt int
}

// ScheduledAt returns the step at which the pod got its node.
func (p *Pod) ScheduledAt() int { return p.scheduledAt }

// EndedAt returns the step at which the pod was first deleted or finished.
func (p *Pod) EndedAt() int { return p.endedAt }

// Attachment is the latest version of a VolumeAttachment, with its history.
type Attachment struct {
	lifetime
	*storagev1.VolumeAttachment
	pv       *PV
	resource *Resource
	failedAt int
}

// PV returns the PersistentVolume that is attached, or nil.
func (a *Attachment) PV() *PV { return a.pv }

// Resource returns the attachment in the backend. It is nil if its disk or its node cannot be identified.
func (a *Attachment) Resource() *Resource { return a.resource }

// FailedAt returns the step at which the status first showed an error.
func (a *Attachment) FailedAt() int { return a.failedAt }

// Node is what is known about a node's name, across every Node and machine that has had it.
type Node struct {
	object                    *corev1.Node
	csiNode                   *storagev1.CSINode
	kubeletRuns               bool
	pods                      []*Pod
	attachments               []*Attachment
	unavailableAt, notReadyAt int
	destroyedAt               int
}

// Object returns the Node, and nil while there is none.
func (n *Node) Object() *corev1.Node { return n.object }

// CSINode returns the CSINode, and nil while there is none.
func (n *Node) CSINode() *storagev1.CSINode { return n.csiNode }

// KubeletRuns reports whether the node's kubelet is running.
func (n *Node) KubeletRuns() bool { return n.kubeletRuns }

// Pods returns every pod that the node has ever had.
func (n *Node) Pods() List[*Pod] { return List[*Pod]{n.pods} }

// Attachments returns every VolumeAttachment that the node has ever had.
func (n *Node) Attachments() List[*Attachment] { return List[*Attachment]{n.attachments} }

// UnavailableAt returns the last step at which the Node was missing or out of service, or stopped being so.
func (n *Node) UnavailableAt() int { return n.unavailableAt }

// NotReadyAt returns the last step at which the Node was not Ready, or became Ready again.
func (n *Node) NotReadyAt() int { return n.notReadyAt }

// DestroyedAt returns the step at which the node's machine was last destroyed.
func (n *Node) DestroyedAt() int { return n.destroyedAt }

// apiObjects holds every object that storage depends on, including those that have been removed.
type apiObjects struct {
	claims           history[PVC]
	volumes          history[PV]
	pods             history[Pod]
	attachments      history[Attachment]
	snapshots        history[Snapshot]
	contents         history[SnapshotContent]
	attributeClasses history[AttributesClass]
	// leaders holds, for a sidecar with replicas, the replica that last wrote its Lease.
	leaders    map[names.Process]string
	classes    map[string]*storagev1.StorageClass
	csiDrivers map[string]*storagev1.CSIDriver
	nodes      map[string]*Node

	// These maps find records, including removed ones, by fields that never change once they are set.
	claimsByUID         map[types.UID]*PVC
	claimsByVolume      map[string][]*PVC
	podsByClaim         map[types.NamespacedName][]*Pod
	attachmentsByVolume map[string][]*Attachment
}

// history keeps the records of one kind in the order of their creation, and finds the latest of each name.
type history[Record any] struct {
	all    []*Record
	latest map[types.NamespacedName]*Record
}

func (h *history[Record]) named(namespace, name string) *Record {
	return h.latest[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (h *history[Record]) of(change *trace.Change) *Record {
	record := h.named(change.Object.Namespace, change.Object.Name)
	if record == nil || change.Before == nil {
		record = new(Record)
		if h.latest == nil {
			h.latest = map[types.NamespacedName]*Record{}
		}
		h.all = append(h.all, record)
		h.latest[types.NamespacedName{Namespace: change.Object.Namespace, Name: change.Object.Name}] = record
	}
	return record
}

func newAPIObjects() apiObjects {
	return apiObjects{
		classes: map[string]*storagev1.StorageClass{}, csiDrivers: map[string]*storagev1.CSIDriver{}, nodes: map[string]*Node{},
		leaders: map[names.Process]string{}, claimsByUID: map[types.UID]*PVC{}, claimsByVolume: map[string][]*PVC{},
		podsByClaim: map[types.NamespacedName][]*Pod{}, attachmentsByVolume: map[string][]*Attachment{},
	}
}

// Node returns an empty record for a node that the trace has not shown.
func (st *State) Node(name string) *Node {
	if node := st.nodes[name]; node != nil {
		return node
	}
	return &Node{}
}

func (st *apiObjects) ensureNode(name string) *Node {
	if st.nodes[name] == nil {
		st.nodes[name] = &Node{}
	}
	return st.nodes[name]
}

func (lt *Lifetime) recordWrite(step *trace.Step, change *trace.Change, latest metav1.Object) {
	lt.ref, lt.createdAt, lt.writtenAt = change.Object, cmp.Or(lt.createdAt, step.N), step.N
	if change.After == nil {
		lt.removedAt = step.N
	}
	if lt.deletedAt == 0 && (change.After == nil || latest.GetDeletionTimestamp() != nil) {
		lt.deletedAt = step.N
	}
	if IsByUser(step) && len(FinalizersOf(change.After)) < len(FinalizersOf(change.Before)) {
		lt.finalizerForced = true
	}
}

// FinalizersOf returns an object's finalizers, and none for nil.
func FinalizersOf(object runtime.Object) []string {
	if object, ok := object.(metav1.Object); ok {
		return object.GetFinalizers()
	}
	return nil
}

func (st *State) recordChange(change *trace.Change) {
	name := change.Object.Name
	switch object := cmp.Or(change.After, change.Before).(type) {
	case *corev1.PersistentVolumeClaim:
		record := st.claims.of(change)
		record.PersistentVolumeClaim = object
		record.recordWrite(st.current, change, object)
		if st.claimsByUID[object.UID] == nil {
			st.claimsByUID[object.UID] = record
		}
		if record.boundAt == 0 && object.Spec.VolumeName != "" {
			record.boundAt = st.current.N
			st.claimsByVolume[object.Spec.VolumeName] = append(st.claimsByVolume[object.Spec.VolumeName], record)
		}
	case *corev1.PersistentVolume:
		st.recordVolume(change, object)
	case *corev1.Pod:
		st.recordPod(change, object)
	case *storagev1.VolumeAttachment:
		st.recordAttachment(change, object)
	case *corev1.Node:
		node := st.ensureNode(name)
		before := node.object
		node.object, _ = change.After.(*corev1.Node)
		if before != nil && IsOutOfService(before) || node.object == nil ||
			IsOutOfService(object) || before == nil && node.unavailableAt > 0 {
			node.unavailableAt = st.current.N
		}
		if before != nil && !IsReady(before) || !IsReady(object) {
			node.notReadyAt = st.current.N
		}
	case *storagev1.CSINode:
		st.ensureNode(name).csiNode, _ = change.After.(*storagev1.CSINode)
	case *storagev1.StorageClass:
		st.classes[name], _ = change.After.(*storagev1.StorageClass)
	case *storagev1.CSIDriver:
		st.csiDrivers[name], _ = change.After.(*storagev1.CSIDriver)
	default:
		st.recordSnapshotOrClass(change)
		st.recordLease(change)
	}
}

func (st *State) recordPod(change *trace.Change, object *corev1.Pod) {
	record := st.pods.of(change)
	record.Pod = object
	if record.createdAt == 0 {
		for _, name := range record.ClaimNames() {
			claim := types.NamespacedName{Namespace: object.Namespace, Name: name}
			st.podsByClaim[claim] = append(st.podsByClaim[claim], record)
		}
	}
	record.recordWrite(st.current, change, object)
	if record.scheduledAt == 0 && object.Spec.NodeName != "" {
		node := st.ensureNode(object.Spec.NodeName)
		record.scheduledAt, node.pods = st.current.N, append(node.pods, record)
	}
	if record.endedAt == 0 && (record.deletedAt > 0 || record.finished()) {
		record.endedAt = st.current.N
	}
}

func (st *State) recordVolume(change *trace.Change, object *corev1.PersistentVolume) {
	record := st.volumes.of(change)
	record.PersistentVolume = object
	record.recordWrite(st.current, change, object)
	deletes := object.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	record.everDelete, record.everRetain = record.everDelete || deletes, record.everRetain || !deletes
	if record.releasedAt == 0 && object.Status.Phase == corev1.VolumeReleased {
		record.releasedAt = st.current.N
	}
	if disk := st.ensureDiskOf(object); record.disk == nil && disk != nil {
		disk.aliased = disk.aliased || disk.pv != nil && disk.pv.removedAt == 0
		record.disk, disk.pv, disk.pvNames = disk, record, append(disk.pvNames, object.Name)
	}
}

func (st *State) ensureDiskOf(volume *corev1.PersistentVolume) *Disk {
	if source := volume.Spec.CSI; source != nil {
		if d := st.DriverNamed(source.Driver); d != nil {
			return d.ensureDisk(source.VolumeHandle, "")
		}
	}
	return nil
}

func (st *State) recordAttachment(change *trace.Change, object *storagev1.VolumeAttachment) {
	record := st.attachments.of(change)
	record.VolumeAttachment = object
	if record.createdAt == 0 {
		node := st.ensureNode(object.Spec.NodeName)
		node.attachments = append(node.attachments, record)
		if name := object.Spec.Source.PersistentVolumeName; name != nil {
			st.attachmentsByVolume[*name] = append(st.attachmentsByVolume[*name], record)
		}
	}
	record.recordWrite(st.current, change, object)
	if record.failedAt == 0 && (object.Status.AttachError != nil || object.Status.DetachError != nil) {
		record.failedAt = st.current.N
	}
	if name := object.Spec.Source.PersistentVolumeName; record.pv == nil && name != nil {
		record.pv = st.volumes.named("", *name)
	}
	if v := record.pv; record.resource == nil && v != nil && v.disk != nil && !v.disk.csiName.driver.sharesNodeIDs {
		record.resource = v.disk.ensureResource(Attach, object.Spec.NodeName, "")
		record.resource.attachment = record
	}
}
