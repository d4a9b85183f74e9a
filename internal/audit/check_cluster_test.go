package audit_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/trace"
)

func TestVolumeLoss(t *testing.T) {
	runCases(t, []auditCase{
		{"deleted while bound", func(b *builder) {
			b.bound()
			b.call("DeleteVolume", "OK", trace.Deleted)
		}, "volume-loss provisioner"},
		{"deleted by the scenario", func(b *builder) {
			b.bound()
			b.externally(trace.Deleted)
		}, ""},
		{"released while claimed", func(b *builder) {
			b.bound()
			b.volume(corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
		}, "volume-loss kubernetes"},
		{"retained and deleted", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.volume(corev1.VolumeBound, corev1.PersistentVolumeReclaimRetain)
			b.dropClaim()
			b.volume(corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
			b.call("DeleteVolume", "OK", trace.Deleted)
		}, "volume-loss provisioner"},
		{"a claim goes under its pod", func(b *builder) {
			b.bound()
			b.pod("a")
			b.remove("pvc-protection", "pvc", "data")
			b.volume(corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
		}, "volume-loss kubernetes"},
	})
}

func TestVolumeLeak(t *testing.T) {
	runCases(t, []auditCase{
		{"the object goes alone", func(b *builder) {
			b.bound()
			b.release()
			b.remove("provisioner", "pv", "pvc-1")
		}, "volume-leak provisioner"},
		{"the provisioner gives up alive", func(b *builder) {
			b.call("CreateVolume", "DeadlineExceeded", trace.Created)
			b.dropClaim()
		}, "volume-leak provisioner"},
		{"seen from the calls alone", func(b *builder) {
			b.call("CreateVolume", "OK")
			b.dropClaim()
		}, "volume-leak provisioner"},
		{"deleted, by the calls alone", func(b *builder) {
			b.bound()
			b.release()
			b.call("DeleteVolume", "OK")
			b.remove("provisioner", "pv", "pvc-1")
			b.withoutEffects()
		}, ""},
		{"one id is made again", func(b *builder) {
			b.bound()
			b.release()
			b.call("DeleteVolume", "OK", trace.Deleted)
			b.call("CreateVolume", "OK", trace.Created)
			b.add(trace.Step{Kind: trace.APIRequest, Verb: "create",
				Object: trace.Ref{Kind: "pv", Name: "pvc-1"}, Failure: &trace.Failure{Code: "AlreadyExists"}})
			b.remove("provisioner", "pv", "pvc-1")
		}, "volume-leak provisioner leak-recreate-after-delete"},
	})
}

func TestAttachmentMismatch(t *testing.T) {
	runCases(t, []auditCase{
		{"a failed detach counts as done", func(b *builder) {
			b.attached()
			b.detaching()
			b.call("ControllerUnpublishVolume", "Internal")
			b.remove("attacher", "va", "a")
		}, "attachment-mismatch attacher"},
		{"a failed attach counts as done", func(b *builder) {
			b.attaching()
			b.call("ControllerPublishVolume", "Internal")
			b.attachment("a", "attached")
		}, "attachment-mismatch attacher"},
		{"the driver detaches unasked", func(b *builder) {
			b.attached()
			b.do(trace.Detached)
		}, "attachment-mismatch driver"},
		{"the scenario detaches", func(b *builder) {
			b.attached()
			b.externally(trace.Detached)
		}, ""},
	})
}

func TestMultiAttach(t *testing.T) {
	runCases(t, []auditCase{
		{"nobody waits or refuses", func(b *builder) {
			b.attached()
			b.attachment("b", "new")
			b.call("ControllerPublishVolume b", "OK", trace.Attached)
			b.attachment("b", "deleted")
			b.call("ControllerUnpublishVolume b", "OK", trace.Detached)
			b.remove("attacher", "va", "b")
		}, "multi-attach kubernetes, multi-attach driver"},
		{"one after the other", func(b *builder) {
			b.attached()
			b.detaching()
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
			b.pod("b")
			b.attachment("b", "new")
			b.call("ControllerPublishVolume b", "OK", trace.Attached)
			b.attachment("b", "attached")
		}, ""},
	})
}

func TestCallOrder(t *testing.T) {
	runCases(t, []auditCase{
		{"staged before attached", func(b *builder) {
			b.bound()
			b.pod("a")
			b.call("NodeStageVolume", "OK", trace.Staged)
		}, "call-order kubernetes"},
		{"published before staged", func(b *builder) {
			b.attached()
			b.call("NodePublishVolume", "FailedPrecondition")
		}, "call-order kubernetes"},
		{"unstaged while published", func(b *builder) {
			b.staged()
			b.call("NodePublishVolume", "OK", trace.Published)
			b.call("NodeUnstageVolume", "FailedPrecondition")
		}, "call-order kubernetes"},
		{"detached from a ready node", func(b *builder) {
			b.staged()
			b.dropPod()
			b.now += time.Hour
			b.attachment("a", "deleted")
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
			b.call("NodeUnstageVolume", "OK", trace.Unstaged)
		}, "call-order kubernetes"},
		{"detached by force too soon", func(b *builder) {
			b.staged()
			b.dropPod()
			b.node("a", corev1.ConditionUnknown)
			b.now += 5 * time.Minute
			b.attachment("a", "deleted")
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
			b.call("NodeUnstageVolume", "OK", trace.Unstaged)
		}, "call-order kubernetes"},
		{"detached by force", func(b *builder) {
			b.staged()
			b.dropPod()
			b.node("a", corev1.ConditionUnknown)
			b.now += 6 * time.Minute
			b.attachment("a", "deleted")
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
			b.call("NodeUnstageVolume", "OK", trace.Unstaged)
		}, ""},
	})
}

func TestMountLeak(t *testing.T) {
	runCases(t, []auditCase{
		{"never unstaged", func(b *builder) {
			b.staged()
			b.dropPod()
		}, "mount-leak kubernetes"},
		{"the driver cannot unstage", func(b *builder) {
			b.staged()
			b.dropPod()
			b.call("NodeUnstageVolume", "Internal")
			b.call("NodeUnstageVolume", "Internal")
		}, "mount-leak driver"},
		{"the node went down", func(b *builder) {
			b.staged()
			b.add(trace.Step{Kind: trace.Note, Verb: "node", Detail: "stop a"})
			b.detaching()
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
		}, ""},
	})
}

func TestStuck(t *testing.T) {
	runCases(t, []auditCase{
		{"a claim that nobody provisions", func(b *builder) {
			b.now += time.Hour
		}, "stuck provisioner"},
		{"a driver that stays busy", func(b *builder) {
			b.call("CreateVolume", "Aborted")
			b.call("CreateVolume", "Aborted")
		}, "stuck driver"},
		{"a name that is spent", func(b *builder) {
			b.call("CreateVolume", "AlreadyExists")
			b.call("CreateVolume", "AlreadyExists")
		}, "stuck driver"},
		{"a driver that may refuse", func(b *builder) {
			b.call("CreateVolume", "InvalidArgument")
			b.call("CreateVolume", "InvalidArgument")
		}, ""},
		{"a driver that never returns", func(b *builder) {
			b.send("CreateVolume")
			b.now += time.Hour
			b.add(trace.Step{Kind: trace.Time})
		}, "no-answer driver"},
		{"a driver that dies of the call", func(b *builder) {
			b.send("CreateVolume")
			b.add(trace.Step{Kind: trace.Crash, Process: "driver",
				Failure: &trace.Failure{Code: "Panic", Message: "panic: no"}})
		}, "panic driver, stuck driver"},
		{"a driver that is always late", func(b *builder) {
			for range 2 {
				n := b.send("CreateVolume")
				b.add(trace.Step{Kind: trace.CSIReply, Cause: n, Failure: &trace.Failure{Code: "DeadlineExceeded"}})
				b.answer(n, "OK")
			}
		}, "stuck driver"},
		{"only the root of a chain", func(b *builder) {
			b.attached()
			b.detaching()
			b.release()
			b.call("ControllerUnpublishVolume", "Internal")
			b.call("ControllerUnpublishVolume", "Internal")
		}, "stuck driver"},
		{"an attachment with no pod", func(b *builder) {
			b.attached()
			b.dropPod()
		}, "stuck kubernetes"},
		{"an attacher that never detaches", func(b *builder) {
			b.attached()
			b.detaching()
		}, "stuck attacher"},
		{"a provisioner that never deletes", func(b *builder) {
			b.bound()
			b.release()
		}, "stuck provisioner"},
		{"a volume that is never released", func(b *builder) {
			b.bound()
			b.dropClaim()
		}, "stuck kubernetes"},
		{"a late reply brings the claim back", func(b *builder) {
			b.bound()
			write := b.steps[len(b.steps)-1]
			b.dropClaim()
			b.add(trace.Step{Kind: trace.Watch, Process: "binder", Object: write.Object, Cause: len(b.steps)})
			b.add(trace.Step{Kind: trace.APIReply, Process: "binder", Object: write.Object, Cause: write.N})
		}, "stuck kubernetes pv-cache-resurrection"},
	})
}

func TestForeignFinalizer(t *testing.T) {
	runCases(t, []auditCase{
		{"an operator drops another's", func(b *builder) {
			b.bound()
			b.put("one", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{}}})
			b.put("one", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{"one"}}})
			b.put("two", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{"one", "two"}}})
			b.put("two", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{}}})
		}, "foreign-finalizer two"},
		{"an operator drops its own", func(b *builder) {
			b.bound()
			b.put("one", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{}}})
			b.put("one", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{"one"}}})
			b.put("two", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{"one", "two"}}})
			b.put("two", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{"one"}}})
		}, ""},
		{"the attacher drops another's, but not from a volume", func(b *builder) {
			b.bound()
			b.put("user", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{"mine"}}})
			b.put("attacher", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{}}})
		}, "foreign-finalizer attacher"},
		{"the user drops any", func(b *builder) {
			b.bound()
			b.put("one", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x",
				Finalizers: []string{"kubernetes.io/pv-protection"}}})
			b.put("user", "cm", &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x", Finalizers: []string{}}})
		}, ""},
	})
}

func TestCrashes(t *testing.T) {
	runCases(t, []auditCase{
		{"a panic", func(b *builder) {
			b.bound()
			b.add(trace.Step{Kind: trace.Crash, Process: "other.io/driver@a",
				Failure: &trace.Failure{Code: "Panic", Message: "panic: no"}})
		}, "panic driver"},
		{"an exit", func(b *builder) {
			b.bound()
			b.add(trace.Step{Kind: trace.Crash, Process: "attacher", Failure: &trace.Failure{Code: "Exit"}})
		}, ""},
	})
}

func TestCacheMutated(t *testing.T) {
	runCases(t, []auditCase{
		{"twice is one finding", func(b *builder) {
			b.bound()
			step := trace.Step{Kind: trace.Time,
				Mutations: []trace.Mutation{{Process: "operator", Object: trace.Ref{Kind: "pv", Name: "pvc-1"}}}}
			b.add(step)
			b.add(step)
		}, "cache-mutated operator"},
		{"none", func(b *builder) {
			b.bound()
		}, ""},
	})
}
