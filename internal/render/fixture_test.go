package render_test

import (
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/tracedata"
	"github.com/csisim/csisim/sim/trace"
)

const (
	claimUID   = "09a53d4b-1111-4222-8333-444455556666"
	volumeName = "pvc-" + claimUID
)

var (
	claimRef      = trace.Ref{Kind: "pvc", Namespace: "default", Name: "data"}
	pvRef         = trace.Ref{Kind: "pv", Name: volumeName}
	attachmentRef = trace.Ref{Kind: "va", Name: "csi-2ed0d9a5610afe3c1b670581ad60dff3174474da5d3924a8a37a08c2774a46f6"}
	diskRef       = trace.Ref{Kind: "volume", Name: "4"}
	exhausted     = &trace.Failure{Code: "ResourceExhausted", Message: "attachment limit exceeded"}
)

// run builds a trace in which a step takes a millisecond.
type run struct {
	trace.Trace
	now time.Duration
}

func (r *run) add(s trace.Step) int {
	r.now += time.Millisecond
	s.N, s.Time = len(r.Trace)+1, r.now
	r.Trace = append(r.Trace, s)
	return s.N
}

func (r *run) last() *trace.Step { return &r.Trace[len(r.Trace)-1] }

func (r *run) reply(cause int, failure *trace.Failure) {
	request := r.Trace[cause-1]
	kind := trace.APIReply
	if request.Kind == trace.CSIRequest {
		kind = trace.CSIReply
	}
	r.add(trace.Step{Kind: kind, Process: request.Process, Verb: request.Verb, Object: request.Object, Peer: request.Peer, Request: request.Request, Cause: cause, Failure: failure})
}

func write(process, verb string, ref trace.Ref, before, after runtime.Object) trace.Step {
	return trace.Step{Kind: trace.APIRequest, Process: process, Verb: verb, Object: ref, Changes: []trace.Change{{Object: ref, Before: before, After: after}}}
}

func (r *run) write(process, verb string, ref trace.Ref, before, after runtime.Object) {
	r.reply(r.add(write(process, verb, ref, before, after)), nil)
}

func publish() trace.Step {
	return trace.Step{
		Kind: trace.CSIRequest, Process: "attacher", Peer: "driver", Verb: "ControllerPublishVolume", Object: diskRef,
		Request: &csi.ControllerPublishVolumeRequest{VolumeId: "4", NodeId: "node-1"},
	}
}

func (r *run) call(s trace.Step, served trace.Served) {
	served.Call = len(r.Trace) + 1
	s.Served = []trace.Served{served}
	r.reply(r.add(s), served.Failure)
	r.last().Response = served.Response
}

func edit[T runtime.Object](object T, change func(T)) T {
	edited := object.DeepCopyObject().(T)
	change(edited)
	return edited
}

func newClaim() *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "data", Namespace: "default", UID: claimUID},
		Spec:       corev1.PersistentVolumeClaimSpec{Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}}},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
	}
}

func newVolume() *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volumeName, Finalizers: []string{"a", "b"}},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:               &corev1.ObjectReference{Namespace: "default", Name: "data"},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{VolumeHandle: "4"}},
		},
	}
}

func newAttachment() *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "mock.csi.io", NodeName: "node-1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(volumeName)},
	}}
}

// lifecycle provisions a claim and fails five times to attach it.
func lifecycle() trace.Trace {
	var r run
	r.add(trace.Step{Kind: trace.Start, Process: "provisioner", Setup: true})
	r.add(trace.Step{Kind: trace.Note, Process: "user", Verb: "comment", Detail: "A claim gets a volume."})
	claim := newClaim()
	r.write("user", "create", claimRef, nil, claim)
	r.add(trace.Step{
		Kind: trace.Watch, Process: "provisioner", Verb: "watch", Object: claimRef, Cause: 3, Detail: "ADDED", Version: "7",
		Events: []trace.Event{{Process: "provisioner", Object: claimRef, Type: "Normal", Reason: "Provisioning", Message: "External provisioner is provisioning"}},
		Logs:   []trace.LogLine{{Time: 13 * time.Millisecond, Process: "provisioner", Source: "controller.go:228", Text: `"Started" claim="<data>"`}},
	})
	r.reply(r.add(trace.Step{Kind: trace.APIRequest, Process: "provisioner", Verb: "get", Object: trace.Ref{Kind: "sc", Name: "fast"}}), nil)
	r.call(trace.Step{
		Kind: trace.CSIRequest, Process: "provisioner", Peer: "driver", Verb: "CreateVolume", Object: trace.Ref{Kind: "volume", Name: volumeName},
		Request: &csi.CreateVolumeRequest{Name: volumeName, Parameters: map[string]string{"b": "2", "a": "1"}},
		Effects: []trace.Effect{{Op: trace.Creating, Volume: "4", Name: volumeName}, {Op: trace.Created, Volume: "4", Name: volumeName}},
	}, trace.Served{Response: &csi.CreateVolumeResponse{Volume: &csi.Volume{VolumeId: "4", CapacityBytes: 1 << 30}}})
	r.write("provisioner", "create", pvRef, nil, newVolume())
	r.write("binder", "update-status", claimRef, claim, edit(claim, func(c *corev1.PersistentVolumeClaim) { c.Status.Phase = corev1.ClaimBound }))
	attachment := newAttachment()
	r.write("user", "create", attachmentRef, nil, attachment)
	for range 5 {
		r.call(publish(), trace.Served{Failure: exhausted})
		failed := edit(attachment, func(a *storagev1.VolumeAttachment) {
			a.Status.AttachError = &storagev1.VolumeError{Time: metav1.NewTime(tracedata.Epoch.Add(r.now)), Message: "rpc error: code = ResourceExhausted desc = attachment limit exceeded"}
		})
		r.write("attacher", "patch-status", attachmentRef, attachment, failed)
		attachment = failed
		r.now += time.Second
	}
	r.add(trace.Step{Kind: trace.Note, Process: "user", Verb: "hold", Detail: "attacher watch pv"})
	return r.Trace
}
