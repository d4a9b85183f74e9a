package audit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/trace"
)

var claimRef = trace.Ref{Kind: "pvc", Namespace: "default", Name: "data"}

// callAndReply is a call whose caller receives the answer.
func (b *builder) callAndReply(text, code string, ops ...trace.Op) {
	n := len(b.steps) + 1
	b.call(text, code, ops...)
	b.add(trace.Step{Kind: trace.CSIReply, Process: b.steps[n-1].Process,
		Cause: n, Failure: b.steps[len(b.steps)-1].Served[0].Failure})
}

// deliverWrite delivers the latest write to a process.
func (b *builder) deliverWrite(process string) {
	b.add(trace.Step{Kind: trace.Watch, Process: process, Object: b.steps[len(b.steps)-1].Object, Cause: len(b.steps)})
}

func (b *builder) list(process, kind string) {
	request := trace.Step{Kind: trace.APIRequest, Process: process, Verb: "list", Object: trace.Ref{Kind: kind}}
	request.Cause = b.add(request)
	request.Kind = trace.APIReply
	b.add(request)
}

func (b *builder) editClaim(edit func(*corev1.PersistentVolumeClaim)) {
	claim := b.objects[claimRef].DeepCopyObject().(*corev1.PersistentVolumeClaim)
	edit(claim)
	b.put("user", "pvc", claim)
}

// The scripts in scenarios/testdata/findings show each known bug. Here the same symptom has another cause, and must fail.
func TestLookalikesAreNotKnown(t *testing.T) {
	boundElsewhere := func(code string) func(*builder) {
		return func(b *builder) {
			b.callAndReply("CreateVolume", code, trace.Created)
			b.editClaim(func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = "static" })
			b.deliverWrite("provisioner")
		}
	}
	classGone := func(code string) func(*builder) {
		return func(b *builder) {
			b.callAndReply("CreateVolume", code, trace.Created)
			b.dropClaim()
			b.remove("user", "sc", "class")
		}
	}
	keptClaim := func(watched bool) func(*builder) {
		return func(b *builder) {
			b.bound()
			b.pod("a")
			if watched {
				b.deliverWrite("pvc-protection")
			}
			b.editClaim(func(c *corev1.PersistentVolumeClaim) {
				c.DeletionTimestamp, c.Finalizers = &metav1.Time{}, []string{"kubernetes.io/pvc-protection"}
			})
			b.list("pvc-protection", "pod")
			b.dropPod()
		}
	}
	orphan := func(restartFirst bool) func(*builder) {
		return func(b *builder) {
			b.attaching()
			b.dropPod()
			b.release()
			b.call("DeleteVolume", "OK", trace.Deleted)
			b.add(trace.Step{Kind: trace.Crash, Process: "attach-detach"})
			if restartFirst {
				b.list("attach-detach", "pv")
			}
			b.remove("provisioner", "pv", "pvc-1")
			b.list("attach-detach", "pv")
		}
	}
	overfilled := func(told bool) func(*builder) {
		return func(b *builder) {
			b.bound()
			b.pod("")
			b.pod("a")
			b.dropPod()
			if told {
				b.deliverWrite("attach-detach")
			}
			b.attachment("a", "new")
			other := b.objects[trace.Ref{Kind: "va", Name: "a"}].DeepCopyObject().(*storagev1.VolumeAttachment)
			other.Name, other.Spec.Source.PersistentVolumeName = "other", new("other")
			b.put("attach-detach", "va", other)
			b.remove("attacher", "va", "a")
		}
	}
	runCases(t, []auditCase{
		{"attached for a cached pod", overfilled(false), "attach-limit kubernetes adc-attach-for-gone-pod"},
		{"attached for no pod at all", overfilled(true), "attach-limit kubernetes"},
		{"bound elsewhere in doubt", boundElsewhere("Aborted"), "volume-leak provisioner leak-bound-elsewhere"},
		{"bound elsewhere after an OK", boundElsewhere("OK"), "volume-leak provisioner"},
		{"the class goes in doubt", classGone("Aborted"), "volume-leak provisioner leak-class-deleted"},
		{"the class goes after an OK", classGone("OK"), "volume-leak provisioner"},
		{"a pod that was never watched", keptClaim(false), "stuck kubernetes pvc-protection-missed-pod"},
		{"a pod that was watched", keptClaim(true), "stuck kubernetes"},
		{"the volume goes before the restart", orphan(false), "stuck kubernetes adc-restart-pv-gone"},
		{"the volume goes after the restart", orphan(true), "stuck kubernetes"},
	})
}

func TestRepeatsWithAReason(t *testing.T) {
	stageTwice := func(between trace.Step) func(*builder) {
		return func(b *builder) {
			b.attached()
			b.callAndReply("NodeStageVolume", "OK", trace.Staged)
			b.add(between)
			b.callAndReply("NodeStageVolume", "OK")
		}
	}
	deleteTwice := func(savedAgain bool) func(*builder) {
		return func(b *builder) {
			b.bound()
			b.release()
			b.callAndReply("DeleteVolume", "OK", trace.Deleted)
			if savedAgain {
				b.remove("provisioner", "pv", "pvc-1")
				b.volume(corev1.VolumeReleased, corev1.PersistentVolumeReclaimDelete)
			}
			b.callAndReply("DeleteVolume", "OK")
			b.remove("provisioner", "pv", "pvc-1")
		}
	}
	expandTwice := func(between corev1.ClaimResourceStatus) func(*builder) {
		return func(b *builder) {
			b.sized()
			b.expand("OK", 20, 20)
			b.deliverReply()
			b.resizing(between)
			b.expand("OK", 0, 20)
			b.resizing(corev1.PersistentVolumeClaimNodeResizePending)
		}
	}
	runCases(t, []auditCase{
		{"expanded twice", expandTwice(corev1.PersistentVolumeClaimNodeResizePending), "repeated-call resizer"},
		{"the kubelet gave up between", expandTwice(corev1.PersistentVolumeClaimNodeResizeInfeasible), ""},
		{"one PersistentVolume", deleteTwice(false), "repeated-call provisioner"},
		{"a second one for the same volume", deleteTwice(true), ""},
		{"staged twice", stageTwice(trace.Step{Kind: trace.Time}), "repeated-call kubernetes"},
		{"the plugin died between", stageTwice(trace.Step{Kind: trace.Crash, Process: "driver@a"}), ""},
		{"the plugin died before its reply arrived", func(b *builder) {
			b.attached()
			call := len(b.steps) + 1
			b.call("NodeStageVolume", "OK", trace.Staged)
			b.add(trace.Step{Kind: trace.Crash, Process: "driver@a"})
			b.add(trace.Step{Kind: trace.CSIReply, Process: "kubelet@a", Cause: call})
			b.callAndReply("NodeStageVolume", "OK")
		}, ""},
		{"the kubelet deregistered the plugin between", func(b *builder) {
			b.attached()
			b.callAndReply("NodeStageVolume", "OK", trace.Staged)
			b.put("kubelet@a", "csinode", b.objects[trace.Ref{Kind: "csinode", Name: "a"}].DeepCopyObject())
			b.callAndReply("NodeStageVolume", "OK")
		}, ""},
		{"its expansion failed", stageTwice(trace.Step{
			Kind: trace.CSIReply, Process: "kubelet@a", Verb: "NodeExpandVolume", Failure: &trace.Failure{Code: "Unavailable"},
		}), ""},
		{"an unstage failed early", stageTwice(trace.Step{
			Kind: trace.CSIReply, Process: "kubelet@a", Verb: "NodeGetCapabilities",
			Failure: &trace.Failure{Code: "Unavailable"},
		}), ""},
	})
}
