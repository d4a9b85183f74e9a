package stage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/repro/apply"
	"github.com/csisim/csisim/internal/repro/dump"
	"github.com/csisim/csisim/internal/triage"
)

// lifeOrder lists the operations that can be staged, in an order in which one volume can go through them.
var lifeOrder = []triage.Operation{
	triage.Provision, triage.Attach, triage.Stage, triage.Mount, triage.Resize, triage.ResizeOnNode, triage.Modify,
	triage.Snapshot, triage.DeleteSnapshot, triage.Unmount, triage.Unstage, triage.Detach, triage.Delete,
}

func onNode(operation triage.Operation) bool { return strings.HasPrefix(operation.Method(), "Node") }

// volume is a PVC, with the objects around it.
type volume struct {
	*writer
	namespace, claim, pod, node, snapshot string
	spec                                  corev1.PersistentVolumeClaimSpec
	// dumped is the claim in the dump, or nil.
	dumped        *corev1.PersistentVolumeClaim
	class         *storagev1.StorageClass
	snapshotClass *snapshotv1.VolumeSnapshotClass
	// secrets must exist when the volume's life starts.
	secrets []metav1.ObjectMeta
	// done has the steps that have been taken, or are to be left out. busy says that the cluster has not come to rest
	// since the last one.
	done map[string]bool
	busy bool
}

func (w *writer) newVolume(o triage.Objects) *volume {
	w.dump.Complete(&o)
	w.chooseDriver(o.Driver)
	if pod := w.dump.Pod(o); pod != nil {
		o.Pod, o.Node = strings.TrimPrefix(pod.Namespace+"/"+pod.Name, "/"), cmp.Or(o.Node, pod.Spec.NodeName)
	}
	claimSpace, claim := split(o.Claim)
	podSpace, pod := split(o.Pod)
	snapshotSpace, snapshot := split(o.Snapshot)
	v := &volume{
		writer: w, namespace: cmp.Or(claimSpace, snapshotSpace, podSpace, "default"), node: "node-1", dumped: w.dump.Claim(o),
		claim: w.name("pvc", claim, "data"), pod: w.name("pod", pod, "app"), snapshot: w.name("vs", snapshot, "backup"),
		done: map[string]bool{},
	}
	if len(o.Node) < 64 {
		v.node = apply.ValidOr(o.Node, v.node)
	}
	w.addNode(v.node)
	if claim == "" {
		w.assume("the names of objects that the log does not give")
	}
	if v.dumped == nil {
		w.assume("that %s is a ReadWriteOnce file system of 1Gi", v.ref("pvc", v.claim))
	}
	v.class = &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: w.name("sc", o.Class, "standard")}, Provisioner: w.driver,
		Parameters: w.dump.Parameters(o.Class), AllowVolumeExpansion: new(true),
	}
	if class := w.dump.Class(o.Class); class != nil {
		v.class.MountOptions, v.class.VolumeBindingMode = class.MountOptions, class.VolumeBindingMode
	}
	v.snapshotClass = &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: v.class.Name}, Driver: w.driver, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete,
	}
	v.spec = corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: &v.class.Name,
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
	dump.Fit(&v.spec, v.dumped)
	if v.dumped != nil && v.dumped.Spec.DataSource != nil && v.dumped.Spec.DataSource.Kind == "VolumeSnapshot" {
		v.restoreFrom(v.dumped.Spec.DataSource.Name)
	}
	return v
}

func (v *volume) restoreFrom(snapshot string) {
	v.spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: apply.ValidOr(snapshot, "source")}
}

func (v *volume) ref(kind, name string) string {
	return kind + "/" + strings.TrimPrefix(v.namespace+"/", "default/") + name
}

func (v *volume) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v.namespace, Name: name}
}

// step takes a step of the volume's life, unless it has been taken.
func (v *volume) step(name string, take func()) {
	if !v.done[name] {
		v.done[name] = true
		take()
		v.busy = true
	}
}

func (v *volume) settle() {
	if v.busy {
		v.do("settle")
		v.busy = false
	}
}

func (v *volume) addNamespace(name string) {
	if isNew := v.once("ns/" + name); isNew && name != "default" && !strings.HasPrefix(name, "kube-") {
		v.add(apply.Namespace(name))
	}
}

func (v *volume) applySecret(meta metav1.ObjectMeta) {
	v.addNamespace(meta.Namespace)
	v.add(apply.Object(&corev1.Secret{ObjectMeta: meta}))
}

func (v *volume) createClass() {
	v.addNamespace(v.namespace)
	v.step("class", func() {
		for _, secret := range v.secrets {
			v.applySecret(secret)
		}
		v.add(apply.Object(v.class))
	})
}

func (v *volume) waitsForPod() bool {
	return v.class.VolumeBindingMode != nil && *v.class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

func (v *volume) applyClaim(name string, spec corev1.PersistentVolumeClaimSpec) {
	v.add(apply.Object(&corev1.PersistentVolumeClaim{ObjectMeta: v.meta(name), Spec: spec}))
}

func (v *volume) createClaim() {
	v.step("claim", func() {
		v.applyClaim(v.claim, v.spec)
		if v.waitsForPod() {
			v.createPod()
		}
	})
}

// createSource makes the snapshot from which the claim is restored. Growth is how much larger it is than the claim.
func (v *volume) createSource(growth string, beforeSnapshot func()) {
	if v.spec.DataSource == nil {
		return
	}
	v.step("source", func() {
		v.assume("the PVC of which %s is a snapshot", v.ref("vs", v.spec.DataSource.Name))
		spec, source := *v.spec.DeepCopy(), v.name("pvc", "", "original")
		size := spec.Resources.Requests.Storage()
		size.Add(resource.MustParse(growth))
		spec.DataSource, spec.Selector, spec.Resources.Requests[corev1.ResourceStorage] = nil, nil, *size
		v.applyClaim(source, spec)
		if v.waitsForPod() {
			v.applyPod(v.name("pod", "", "original"), source, v.node)
		}
		v.do("settle")
		v.createSnapshotClass()
		beforeSnapshot()
		v.add(apply.Snapshot(v.meta(v.spec.DataSource.Name), source, v.snapshotClass.Name))
	})
	v.settle()
}

func (v *volume) applyPod(name, claim, node string) {
	block := v.spec.VolumeMode != nil && *v.spec.VolumeMode == corev1.PersistentVolumeBlock
	v.add(apply.Pod{Meta: v.meta(name), Claim: claim, Node: node, Block: block, Scheduled: true}.Command())
}

func (v *volume) createPod() { v.step("pod", func() { v.applyPod(v.pod, v.claim, v.node) }) }

func (v *volume) deletePod() { v.step("delete pod", func() { v.do("delete", v.ref("pod", v.pod)) }) }

func (v *volume) createSnapshotClass() {
	v.step("snapshot class", func() {
		v.add(apply.Object(v.snapshotClass))
	})
}

func (v *volume) createSnapshot() {
	v.createSnapshotClass()
	v.step("snapshot", func() { v.add(apply.Snapshot(v.meta(v.snapshot), v.claim, v.snapshotClass.Name)) })
}

// prepare brings the volume to where an operation can begin.
func (v *volume) prepare(operation triage.Operation) {
	v.createClass()
	v.createSource("0", func() {})
	starting := slices.Index(lifeOrder, operation) <= slices.Index(lifeOrder, triage.Mount)
	if operation == triage.Provision || starting && v.waitsForPod() {
		return
	}
	v.createClaim()
	switch operation {
	case triage.ResizeOnNode, triage.Unmount, triage.Unstage, triage.Detach:
		v.createPod()
	case triage.DeleteSnapshot:
		v.settle()
		v.createSnapshot()
	}
	v.settle()
}

// begin does what a user does to set off an operation.
func (v *volume) begin(operation triage.Operation) {
	v.createClaim()
	claim := v.ref("pvc", v.claim)
	switch operation {
	case triage.Attach, triage.Stage, triage.Mount:
		v.createPod()
	case triage.Resize, triage.ResizeOnNode:
		v.step("resize", func() {
			v.do("patch", claim, "-p", fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, v.newSize()))
		})
	case triage.Modify:
		v.step("modify", func() {
			class := &storagev1.VolumeAttributesClass{ObjectMeta: metav1.ObjectMeta{Name: v.class.Name}, DriverName: v.driver, Parameters: map[string]string{"iops": "3000"}}
			v.add(apply.Object(class))
			v.do("patch", claim, "-p", fmt.Sprintf(`{"spec":{"volumeAttributesClassName":%q}}`, class.Name))
		})
	case triage.Snapshot:
		v.createSnapshot()
	case triage.DeleteSnapshot:
		v.step("delete snapshot", func() { v.do("delete", v.ref("vs", v.snapshot)) })
	case triage.Unmount, triage.Unstage, triage.Detach:
		v.deletePod()
	case triage.Delete:
		if v.done["pod"] {
			v.deletePod()
		}
		v.step("delete claim", func() { v.do("delete", claim) })
	}
}

// newSize is what the dump's claim asks for, if that is more than it has.
func (v *volume) newSize() string {
	size := v.spec.Resources.Requests.Storage()
	if v.dumped != nil && v.dumped.Spec.Resources.Requests.Storage().Cmp(*size) > 0 {
		return v.dumped.Spec.Resources.Requests.Storage().String()
	}
	v.assume("that %s is resized to twice its size", v.ref("pvc", v.claim))
	size.Add(*size)
	return size.String()
}
