package audit_test

import (
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

// Here the builder's volume has 10 bytes and a snapshot, "backup", which is named snapshot-2 and has the id "s".

const (
	boundProtection   = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"
	contentProtection = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"
)

func (b *builder) report(effect trace.Effect) {
	effect.Driver = testDriver
	b.add(trace.Step{Kind: trace.Time, Effects: []trace.Effect{effect}})
}

// serve is a whole call. Its outcome is a response, or a code if that is nil.
func (b *builder) serve(process string, request, response proto.Message, code string, effects ...trace.Effect) {
	step := trace.Step{Kind: trace.CSIRequest, Process: process, Peer: "driver", Request: request}
	step.Verb = strings.TrimSuffix(string(proto.MessageName(request).Name()), "Request")
	if node, ok := strings.CutPrefix(process, "kubelet"); ok {
		step.Peer += node
	}
	served := trace.Served{Call: b.add(step), Response: response}
	for _, effect := range effects {
		b.report(effect)
	}
	if code != "OK" {
		served.Response, served.Failure = nil, &trace.Failure{Code: code, Message: "no"}
	}
	b.add(trace.Step{Kind: trace.Time, Served: []trace.Served{served}})
}

// deliverReply delivers the answer just given to its caller.
func (b *builder) deliverReply() {
	served := b.steps[len(b.steps)-1].Served[0]
	b.add(trace.Step{Kind: trace.CSIReply, Process: b.steps[served.Call-1].Process,
		Cause: served.Call, Failure: served.Failure})
}

func (b *builder) sized() {
	var capabilities []*csi.ControllerServiceCapability
	for _, kind := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME, csi.ControllerServiceCapability_RPC_MODIFY_VOLUME, csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
	} {
		capabilities = append(capabilities,
			&csi.ControllerServiceCapability{Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: kind}}})
	}
	b.serve("resizer", &csi.ControllerGetCapabilitiesRequest{},
		&csi.ControllerGetCapabilitiesResponse{Capabilities: capabilities}, "OK")
	b.serve("kubelet@a", &csi.NodeGetCapabilitiesRequest{},
		&csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_EXPAND_VOLUME}},
		}}}, "OK")
	n := b.send("CreateVolume")
	b.report(trace.Effect{Op: trace.Created, Volume: "1", Name: "pvc-1", Bytes: 10, Content: "1"})
	b.answer(n, "OK")
	b.bind()
}

func storage(bytes int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(bytes, resource.BinarySI)}
}

func (b *builder) writeClaim(process string, edit func(*corev1.PersistentVolumeClaim)) {
	object := b.objects[trace.Ref{Kind: "pvc", Namespace: "default",
		Name: "data"}].DeepCopyObject().(*corev1.PersistentVolumeClaim)
	edit(object)
	b.put(process, "pvc", object)
}

func (b *builder) resizing(status corev1.ClaimResourceStatus) {
	b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) {
		c.Spec.Resources.Requests, c.Status.Capacity = storage(20), storage(10)
		c.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: status}
	})
}

func (b *builder) deleteClaimWith(finalizer string) {
	b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) {
		c.DeletionTimestamp, c.Finalizers = &metav1.Time{}, []string{finalizer}
	})
}

// expand asks for 20 bytes. The backend then has what it reports, if that is not zero.
func (b *builder) expand(code string, has, says int64) {
	var effects []trace.Effect
	if has > 0 {
		effects = append(effects, trace.Effect{Op: trace.Expanded, Volume: "1", Bytes: has})
	}
	b.serve("resizer", &csi.ControllerExpandVolumeRequest{VolumeId: "1", CapacityRange: &csi.CapacityRange{RequiredBytes: 20}},
		&csi.ControllerExpandVolumeResponse{CapacityBytes: says}, code, effects...)
}

func snapshotEffect(op trace.Op, id, content string) trace.Effect {
	return trace.Effect{Op: op, Snapshot: id, Volume: "1", Name: "snapshot-2", Bytes: 10, Content: content}
}

var (
	cutEffect   = snapshotEffect(trace.SnapshotCut, "s", "1")
	readyEffect = snapshotEffect(trace.SnapshotReady, "s", "1")
	goneEffect  = snapshotEffect(trace.SnapshotDeleted, "s", "")
)

func (b *builder) createSnapshot(code string, ready bool, effects ...trace.Effect) {
	b.serve("snapshotter", &csi.CreateSnapshotRequest{Name: "snapshot-2", SourceVolumeId: "1"}, &csi.CreateSnapshotResponse{
		Snapshot: &csi.Snapshot{SnapshotId: "s", SourceVolumeId: "1",
			ReadyToUse: ready, CreationTime: timestamppb.New(tracedata.Epoch)},
	}, code, effects...)
}

func (b *builder) deleteSnapshot(code string, effects ...trace.Effect) {
	b.serve("snapshotter", &csi.DeleteSnapshotRequest{SnapshotId: "s"}, &csi.DeleteSnapshotResponse{}, code, effects...)
}

// snapshot writes a VolumeSnapshot that is "new", "ready" or "deleted".
func (b *builder) snapshot(state string) {
	object := &snapshotv1.VolumeSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "backup", UID: "2", Finalizers: []string{boundProtection}},
		Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: new("data")}},
		Status:     &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(state != "new")},
	}
	if state == "deleted" {
		object.DeletionTimestamp = &metav1.Time{}
	}
	b.put("snapshot-controller", "vs", object)
}

// content writes a VolumeSnapshotContent that is "new", "ready" or "deleted".
func (b *builder) content(state string, policy snapshotv1.DeletionPolicy) {
	object := &snapshotv1.VolumeSnapshotContent{
		ObjectMeta: metav1.ObjectMeta{Name: "content", Finalizers: []string{contentProtection}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: testDriver, DeletionPolicy: policy, Source: snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("1")},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: "default", Name: "backup", UID: "2"},
		},
	}
	if state != "new" {
		object.Status = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: new("s"), ReadyToUse: new(true)}
	}
	if state == "deleted" {
		object.DeletionTimestamp = &metav1.Time{}
		object.Annotations = map[string]string{"snapshot.storage.kubernetes.io/volumesnapshot-being-deleted": "yes"}
	}
	b.put("snapshot-controller", "vsc", object)
}

func (b *builder) snapshotting() {
	b.sized()
	b.snapshot("new")
	b.content("new", "Delete")
}

func (b *builder) snapshotted(policy snapshotv1.DeletionPolicy) {
	b.sized()
	b.createSnapshot("OK", true, cutEffect, readyEffect)
	b.content("ready", policy)
	b.snapshot("ready")
}

func (b *builder) dropSnapshot() {
	b.remove("snapshot-controller", "vs", "backup")
	b.remove("snapshotter", "vsc", "content")
}

// restore makes volume 3 from the snapshot, for a claim that goes on waiting.
func (b *builder) restore(bytes int64, content string) {
	b.put("user", "pvc", &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "copy", UID: "3"},
		Spec: corev1.PersistentVolumeClaimSpec{DataSource: &corev1.TypedLocalObjectReference{Kind: "VolumeSnapshot",
			Name: "backup"}},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
	})
	from := &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: "s"}}}
	b.serve("provisioner", &csi.CreateVolumeRequest{Name: "pvc-3", VolumeContentSource: from},
		&csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: "3", ContentSource: from}}, "OK",
		trace.Effect{Op: trace.Created, Volume: "3", Name: "pvc-3", Bytes: bytes, Content: content})
}

func (b *builder) lead(process string) {
	b.put(process, "lease",
		&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "lock"},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &process}})
}
