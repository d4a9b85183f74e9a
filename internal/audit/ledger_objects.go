package audit

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/sim/trace"
)

// life is the course of one API object. A name that is used again starts another.
type life struct {
	ref trace.Ref
	// deleted is when its deletion was asked for, and removed when it went.
	created, written, deleted, removed int
	// forced says that the user took a finalizer off it.
	forced bool
}

type claimRecord struct {
	life
	*corev1.PersistentVolumeClaim
	// bound is when it got a volume's name.
	bound int
}

type volumeRecord struct {
	life
	*corev1.PersistentVolume
	// disk is nil unless it belongs to an installed driver.
	disk *disk
	// These say which reclaim policies it has ever had.
	everRetain, everDelete bool
	released               int
}

type podRecord struct {
	life
	*corev1.Pod
	// placed is when it got its node, and ended when it was first deleted or finished.
	placed, ended int
}

type attachmentRecord struct {
	life
	*storagev1.VolumeAttachment
	volume *volumeRecord
	// slot is nil if its disk or node cannot be followed.
	slot *slot
	// failed is when its status first showed an error.
	failed int
}

type nodeRecord struct {
	// object is nil while there is no Node.
	object  *corev1.Node
	csiNode *storagev1.CSINode
	kubelet bool
	// pods and attachments are all that it has ever had.
	pods        []*podRecord
	attachments []*attachmentRecord
	// troubled is the last time it was seen missing or out of service, and unready not Ready.
	// Both include the write that ended that state.
	troubled, unready int
	// destroyed is when its machine last went for good.
	destroyed int
}

// apiLedger holds every life of the objects that storage depends on.
type apiLedger struct {
	claims           lives[claimRecord]
	volumes          lives[volumeRecord]
	pods             lives[podRecord]
	attachments      lives[attachmentRecord]
	snapshots        lives[snapshotRecord]
	contents         lives[contentRecord]
	attributeClasses lives[attributeClassRecord]
	// leaders gives, for a sidecar in replicas, the one that last wrote its Lease.
	leaders    map[string]string
	classes    map[string]*storagev1.StorageClass
	csiDrivers map[string]*storagev1.CSIDriver
	nodes      map[string]*nodeRecord

	// These find records, gone ones too, by fields that never change once they are set.
	claimsByUID         map[types.UID]*claimRecord
	claimsByVolume      map[string][]*claimRecord
	podsByClaim         map[types.NamespacedName][]*podRecord
	attachmentsByVolume map[string][]*attachmentRecord
}

// lives keeps records in order of creation, and the latest of each name.
type lives[Record any] struct {
	all    []*Record
	latest map[types.NamespacedName]*Record
}

func (l *lives[Record]) named(namespace, name string) *Record {
	return l.latest[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (l *lives[Record]) of(change *trace.Change) *Record {
	record := l.named(change.Object.Namespace, change.Object.Name)
	if record == nil || change.Before == nil {
		record = new(Record)
		if l.latest == nil {
			l.latest = map[types.NamespacedName]*Record{}
		}
		l.all = append(l.all, record)
		l.latest[types.NamespacedName{Namespace: change.Object.Namespace, Name: change.Object.Name}] = record
	}
	return record
}

func newAPILedger() apiLedger {
	return apiLedger{
		classes: map[string]*storagev1.StorageClass{}, csiDrivers: map[string]*storagev1.CSIDriver{}, nodes: map[string]*nodeRecord{},
		leaders: map[string]string{}, claimsByUID: map[types.UID]*claimRecord{}, claimsByVolume: map[string][]*claimRecord{},
		podsByClaim: map[types.NamespacedName][]*podRecord{}, attachmentsByVolume: map[string][]*attachmentRecord{},
	}
}

func (l *apiLedger) node(name string) *nodeRecord {
	if l.nodes[name] == nil {
		l.nodes[name] = &nodeRecord{}
	}
	return l.nodes[name]
}

func (f *life) book(step *trace.Step, change *trace.Change, latest metav1.Object) {
	f.ref, f.created, f.written = change.Object, cmp.Or(f.created, step.N), step.N
	if change.After == nil {
		f.removed = step.N
	}
	if f.deleted == 0 && (change.After == nil || latest.GetDeletionTimestamp() != nil) {
		f.deleted = step.N
	}
	if step.Process == blameUser && len(finalizersOf(change.After)) < len(finalizersOf(change.Before)) {
		f.forced = true
	}
}

func finalizersOf(object runtime.Object) []string {
	if object, ok := object.(metav1.Object); ok {
		return object.GetFinalizers()
	}
	return nil
}

func (l *ledger) bookChange(change *trace.Change) {
	name := change.Object.Name
	switch object := cmp.Or(change.After, change.Before).(type) {
	case *corev1.PersistentVolumeClaim:
		record := l.claims.of(change)
		record.PersistentVolumeClaim = object
		record.book(l.now, change, object)
		if l.claimsByUID[object.UID] == nil {
			l.claimsByUID[object.UID] = record
		}
		if record.bound == 0 && object.Spec.VolumeName != "" {
			record.bound = l.now.N
			l.claimsByVolume[object.Spec.VolumeName] = append(l.claimsByVolume[object.Spec.VolumeName], record)
		}
	case *corev1.PersistentVolume:
		l.bookVolume(change, object)
	case *corev1.Pod:
		l.bookPod(change, object)
	case *storagev1.VolumeAttachment:
		l.bookAttachment(change, object)
	case *corev1.Node:
		node := l.node(name)
		before := node.object
		node.object, _ = change.After.(*corev1.Node)
		if before != nil && outOfService(before) || node.object == nil || outOfService(object) || before == nil && node.troubled > 0 {
			node.troubled = l.now.N
		}
		if before != nil && !isReady(before) || !isReady(object) {
			node.unready = l.now.N
		}
	case *storagev1.CSINode:
		l.node(name).csiNode, _ = change.After.(*storagev1.CSINode)
	case *storagev1.StorageClass:
		l.classes[name], _ = change.After.(*storagev1.StorageClass)
	case *storagev1.CSIDriver:
		l.csiDrivers[name], _ = change.After.(*storagev1.CSIDriver)
	default:
		l.bookDataObject(change)
		l.bookLease(change)
	}
}

func (l *ledger) bookPod(change *trace.Change, object *corev1.Pod) {
	record := l.pods.of(change)
	record.Pod = object
	if record.created == 0 {
		for _, name := range record.claimNames() {
			claim := types.NamespacedName{Namespace: object.Namespace, Name: name}
			l.podsByClaim[claim] = append(l.podsByClaim[claim], record)
		}
	}
	record.book(l.now, change, object)
	if record.placed == 0 && object.Spec.NodeName != "" {
		node := l.node(object.Spec.NodeName)
		record.placed, node.pods = l.now.N, append(node.pods, record)
	}
	if record.ended == 0 && (record.deleted > 0 || record.finished()) {
		record.ended = l.now.N
	}
}

func (l *ledger) bookVolume(change *trace.Change, object *corev1.PersistentVolume) {
	record := l.volumes.of(change)
	record.PersistentVolume = object
	record.book(l.now, change, object)
	deletes := object.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	record.everDelete, record.everRetain = record.everDelete || deletes, record.everRetain || !deletes
	if record.released == 0 && object.Status.Phase == corev1.VolumeReleased {
		record.released = l.now.N
	}
	if k := l.diskOf(object); record.disk == nil && k != nil {
		k.aliased = k.aliased || k.volume != nil && k.volume.removed == 0
		record.disk, k.volume, k.volumeNames = k, record, append(k.volumeNames, object.Name)
	}
}

func (l *ledger) diskOf(volume *corev1.PersistentVolume) *disk {
	if source := volume.Spec.CSI; source != nil {
		if d := l.driverNamed(source.Driver); d != nil {
			return d.disk(source.VolumeHandle, "")
		}
	}
	return nil
}

func (l *ledger) bookAttachment(change *trace.Change, object *storagev1.VolumeAttachment) {
	record := l.attachments.of(change)
	record.VolumeAttachment = object
	if record.created == 0 {
		node := l.node(object.Spec.NodeName)
		node.attachments = append(node.attachments, record)
		if name := object.Spec.Source.PersistentVolumeName; name != nil {
			l.attachmentsByVolume[*name] = append(l.attachmentsByVolume[*name], record)
		}
	}
	record.book(l.now, change, object)
	if record.failed == 0 && (object.Status.AttachError != nil || object.Status.DetachError != nil) {
		record.failed = l.now.N
	}
	if name := object.Spec.Source.PersistentVolumeName; record.volume == nil && name != nil {
		record.volume = l.volumes.named("", *name)
	}
	if v := record.volume; record.slot == nil && v != nil && v.disk != nil && !v.disk.family.driver.blurred {
		record.slot = v.disk.slotAt(attachLayer, object.Spec.NodeName, "")
		record.slot.attachment = record
	}
}
