package audit_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/sim/trace"
)

// builder builds the trace of a driver that misbehaves, which the mock never does. It has one
// claim, "data", whose volume is named pvc-1 and has the id "1".
type builder struct {
	steps   trace.Trace
	now     time.Duration
	objects map[trace.Ref]runtime.Object
}

const (
	testDriver = "test.csi.io"
	targetPath = "/pods/pod-uid/mount"
)

func newBuilder() *builder {
	b := &builder{objects: map[trace.Ref]runtime.Object{}}
	capability := func(kind csi.ControllerServiceCapability_RPC_Type) *csi.ControllerServiceCapability {
		return &csi.ControllerServiceCapability{Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: kind}}}
	}
	for _, response := range []proto.Message{
		&csi.GetPluginInfoResponse{Name: testDriver, VendorVersion: "1"},
		&csi.ControllerGetCapabilitiesResponse{Capabilities: []*csi.ControllerServiceCapability{
			capability(csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME), capability(csi.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME),
		}},
		&csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}},
		}}},
	} {
		b.add(trace.Step{Kind: trace.CSIRequest, Peer: "driver",
			Served: []trace.Served{{Call: len(b.steps) + 1, Response: response}}})
	}
	for _, node := range []string{"a", "b"} {
		b.add(trace.Step{Kind: trace.Start, Process: "kubelet@" + node})
		b.node(node, corev1.ConditionTrue)
		b.put("kubelet@"+node, "csinode",
			&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: storagev1.CSINodeSpec{
				Drivers: []storagev1.CSINodeDriver{{Name: testDriver, NodeID: "id-" + node,
					Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}}},
			}})
	}
	b.put("user", "sc", &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "class"}, Provisioner: testDriver})
	b.claim(corev1.ClaimPending)
	for i := range b.steps {
		b.steps[i].Setup = true
	}
	return b
}

func (b *builder) add(step trace.Step) int {
	step.N, step.Time = len(b.steps)+1, b.now
	b.steps = append(b.steps, step)
	return step.N
}

func (b *builder) put(process, kind string, object runtime.Object) {
	meta := object.(metav1.Object)
	ref, verb := trace.Ref{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}, "update"
	if b.objects[ref] == nil {
		verb = "create"
	}
	b.add(trace.Step{Kind: trace.APIRequest, Process: process, Verb: verb, Object: ref,
		Changes: []trace.Change{{Object: ref, Before: b.objects[ref], After: object}}})
	b.objects[ref] = object
}

func (b *builder) remove(process, kind, name string) {
	ref := trace.Ref{Kind: kind, Name: name}
	if b.objects[ref] == nil {
		ref.Namespace = "default"
	}
	b.add(trace.Step{Kind: trace.APIRequest, Process: process, Verb: "delete",
		Object: ref, Changes: []trace.Change{{Object: ref, Before: b.objects[ref]}}})
	delete(b.objects, ref)
}

func (b *builder) node(name string, ready corev1.ConditionStatus) {
	b.put("kubelet@"+name, "node", &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
	}})
}

func (b *builder) claim(phase corev1.PersistentVolumeClaimPhase) {
	object := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "data", UID: "1",
			Annotations: map[string]string{"volume.kubernetes.io/storage-provisioner": testDriver}},
		Spec:   corev1.PersistentVolumeClaimSpec{StorageClassName: new("class")},
		Status: corev1.PersistentVolumeClaimStatus{Phase: phase},
	}
	if phase == corev1.ClaimBound {
		object.Spec.VolumeName = "pvc-1"
	}
	b.put("binder", "pvc", object)
}

func (b *builder) volume(phase corev1.PersistentVolumePhase, policy corev1.PersistentVolumeReclaimPolicy) {
	b.put("binder", "pv", &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-1",
			Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": testDriver}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: testDriver,
				VolumeHandle: "1"}},
			ClaimRef:                      &corev1.ObjectReference{Namespace: "default", Name: "data", UID: "1"},
			PersistentVolumeReclaimPolicy: policy,
		},
		Status: corev1.PersistentVolumeStatus{Phase: phase},
	})
}

func (b *builder) pod(node string) {
	b.put("user", "pod", &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "pod-uid"},
		Spec: corev1.PodSpec{NodeName: node, Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
		}}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	})
}

// attachment writes a VolumeAttachment that is "new", "attached" or "deleted".
func (b *builder) attachment(node, state string) {
	object := &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: node, Finalizers: []string{"external-attacher/builder"}},
		Spec: storagev1.VolumeAttachmentSpec{Attacher: testDriver, NodeName: node,
			Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pvc-1")}},
		Status: storagev1.VolumeAttachmentStatus{Attached: state != "new"},
	}
	if state == "deleted" {
		object.DeletionTimestamp = &metav1.Time{}
	}
	b.put("attach-detach", "va", object)
}

// send sends a request, about node a unless the method is followed by another.
func (b *builder) send(text string) int {
	verb, node, _ := strings.Cut(text, " ")
	node = cmp.Or(node, "a")
	step := trace.Step{Kind: trace.CSIRequest, Verb: verb, Process: "provisioner", Peer: "driver"}
	step.Request = map[string]proto.Message{
		"CreateVolume": &csi.CreateVolumeRequest{Name: "pvc-1",
			CapacityRange:             &csi.CapacityRange{RequiredBytes: 10, LimitBytes: 20},
			AccessibilityRequirements: &csi.TopologyRequirement{Requisite: []*csi.Topology{{Segments: map[string]string{"zone": "x"}}}}},
		"DeleteVolume": &csi.DeleteVolumeRequest{VolumeId: "1"},
		"ControllerPublishVolume": &csi.ControllerPublishVolumeRequest{VolumeId: "1",
			NodeId: "id-" + node, VolumeCapability: &csi.VolumeCapability{
				AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
			}},
		"ControllerUnpublishVolume": &csi.ControllerUnpublishVolumeRequest{VolumeId: "1", NodeId: "id-" + node},
		"NodeStageVolume":           &csi.NodeStageVolumeRequest{VolumeId: "1", StagingTargetPath: "/staging"},
		"NodeUnstageVolume":         &csi.NodeUnstageVolumeRequest{VolumeId: "1", StagingTargetPath: "/staging"},
		"NodePublishVolume": &csi.NodePublishVolumeRequest{VolumeId: "1",
			StagingTargetPath: "/staging", TargetPath: targetPath},
		"NodeUnpublishVolume": &csi.NodeUnpublishVolumeRequest{VolumeId: "1", TargetPath: targetPath},
	}[verb]
	if strings.HasPrefix(verb, "Controller") {
		step.Process = "attacher"
	} else if strings.HasPrefix(verb, "Node") {
		step.Process, step.Peer = "kubelet@"+node, "driver@"+node
	}
	return b.add(step)
}

// do reports an effect on volume 1 and node a. For a volume's own effects, other is another id; otherwise, another node.
func (b *builder) do(op trace.Op, other ...string) {
	effect := trace.Effect{Driver: testDriver, Op: op, Volume: "1", Node: "id-" + cmp.Or(strings.Join(other, ""), "a")}
	switch op {
	case trace.Creating, trace.Created, trace.Deleted:
		effect.Volume, effect.Name, effect.Node = cmp.Or(strings.Join(other, ""), "1"), "pvc-1", ""
	case trace.Staged, trace.Unstaged:
		effect.Path = "/staging"
	case trace.Published, trace.Unpublished:
		effect.Path = targetPath
	}
	b.add(trace.Step{Kind: trace.Time, Effects: []trace.Effect{effect}})
}

// externally is an effect of the scenario's own.
func (b *builder) externally(op trace.Op) {
	b.do(op)
	b.steps[len(b.steps)-1].Kind = trace.Note
}

// answer ends a handler with a code or "OK". The caller never receives it, so it may rightly repeat the call.
func (b *builder) answer(call int, code string) {
	served := trace.Served{Call: call, Response: &csi.DeleteVolumeResponse{}}
	if code != "OK" {
		served = trace.Served{Call: call, Failure: &trace.Failure{Code: code, Message: "no"}}
	} else if b.steps[call-1].Verb == "CreateVolume" {
		served.Response = &csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: "1"}}
	}
	b.add(trace.Step{Kind: trace.Time, Served: []trace.Served{served}})
}

// returns replaces the volume in the answer just given.
func (b *builder) returns(volume *csi.Volume) {
	b.steps[len(b.steps)-1].Served[0].Response = &csi.CreateVolumeResponse{Volume: volume}
}

func (b *builder) call(text, code string, ops ...trace.Op) {
	n := b.send(text)
	for _, op := range ops {
		b.do(op, strings.Fields(text)[1:]...)
	}
	b.answer(n, code)
}

func (b *builder) bind() {
	b.volume(corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete)
	b.claim(corev1.ClaimBound)
}

func (b *builder) bound() {
	b.call("CreateVolume", "OK", trace.Created)
	b.bind()
}

func (b *builder) attaching() {
	b.bound()
	b.pod("a")
	b.attachment("a", "new")
}

func (b *builder) attached() {
	b.attaching()
	b.call("ControllerPublishVolume", "OK", trace.Attached)
	b.attachment("a", "attached")
}

func (b *builder) staged() {
	b.attached()
	b.call("NodeStageVolume", "OK", trace.Staged)
}

func (b *builder) dropClaim() { b.remove("user", "pvc", "data") }
func (b *builder) dropPod()   { b.remove("user", "pod", "web") }

func (b *builder) release() {
	b.dropClaim()
	b.volume(corev1.VolumeReleased, corev1.PersistentVolumeReclaimDelete)
}

func (b *builder) detaching() {
	b.dropPod()
	b.attachment("a", "deleted")
}

// withoutEffects makes it the trace of a driver that reports nothing.
func (b *builder) withoutEffects() {
	for i := range b.steps {
		b.steps[i].Effects = nil
	}
}

// summarize returns each finding as "CHECK BLAME", with the known bug if any, and checks its form.
func summarize(t *testing.T, steps trace.Trace, findings []trace.Finding) (lines []string) {
	t.Helper()
	for _, f := range findings {
		lines = append(lines, strings.TrimSpace(f.Check+" "+f.Blame+" "+f.Bug))
		assert.NotEmpty(t, f.Cause)
		assert.NotContains(t, f.Cause, "pvc-1")
		assert.NotContains(t, f.Message, "%!")
		require.NotEmpty(t, f.Steps, f.Message)
		assert.True(t, slices.IsSorted(f.Steps) && len(f.Steps) <= 8 &&
			f.Steps[0] > 0 && f.Steps[len(f.Steps)-1] <= len(steps), "steps %v", f.Steps)
	}
	return lines
}

type auditCase struct {
	name string
	play func(*builder)
	// want is the summary of every finding, in order, joined by commas.
	want string
}

func runCases(t *testing.T, cases []auditCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			b := newBuilder()
			c.play(b)
			findings := audit.Judge(b.steps, true).Findings
			assert.Equal(t, c.want, strings.Join(summarize(t, b.steps, findings), ", "), "%+v", findings)
		})
	}
}
