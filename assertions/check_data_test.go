package assertions_test

import (
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/sim/trace"
)

func TestSnapshotLeakAndLoss(t *testing.T) {
	runTapes(t, []tapeCase{
		{"kept", func(b *tape) { b.snapshotted("Delete") }, ""},
		{"deleted", func(b *tape) {
			b.snapshotted("Delete")
			b.snapshot("deleted")
			b.uncut("OK", goneEffect)
			b.dropSnapshot()
		}, ""},
		{"forgotten", func(b *tape) { b.snapshotted("Delete"); b.dropSnapshot() }, "snapshot-leak snapshotter"},
		{"forgotten, by the calls alone", func(b *tape) { b.snapshotted("Delete"); b.dropSnapshot(); b.withoutEffects() }, "snapshot-leak snapshotter"},
		{"retained", func(b *tape) { b.snapshotted("Retain"); b.dropSnapshot() }, ""},
		{"cut twice", func(b *tape) { b.snapshotted("Delete"); b.report(snapshotEffect(trace.SnapshotCut, "t", "1")) }, "snapshot-leak driver, snapshot-leak driver"},
		{"deleted too soon", func(b *tape) { b.snapshotted("Delete"); b.uncut("OK", goneEffect) }, "snapshot-loss snapshotter"},
		{"retained and deleted", func(b *tape) { b.snapshotted("Retain"); b.dropSnapshot(); b.uncut("OK", goneEffect) }, "snapshot-loss snapshotter"},
		{"dropped by the backend", func(b *tape) { b.snapshotted("Delete"); b.report(goneEffect) }, "early-success driver, snapshot-loss driver"},
		{"removed by hand", func(b *tape) {
			b.snapshotted("Delete")
			b.report(goneEffect)
			b.steps[len(b.steps)-1].Kind = trace.Note
		}, ""},
	})
}

func TestSnapshotCalls(t *testing.T) {
	runTapes(t, []tapeCase{
		{"ready too early", func(b *tape) {
			b.snapshotting()
			b.cut("OK", true, cutEffect)
			b.content("ready", "Delete")
			b.snapshot("ready")
		}, "early-success driver"},
		{"polled", func(b *tape) { b.snapshotting(); b.cut("OK", false, cutEffect); b.hear(); b.cut("OK", false) }, ""},
		{"repeated", func(b *tape) { b.snapshotted("Delete"); b.cut("OK", true); b.hear(); b.cut("OK", true) }, "repeated-call snapshotter"},
		{"unready again", func(b *tape) { b.snapshotted("Delete"); b.cut("OK", false) }, "not-idempotent driver"},
		{"disowned", func(b *tape) { b.snapshotting(); b.cut("Internal", false, cutEffect); b.dropSnapshot() }, "false-final-error driver, snapshot-leak driver"},
		{"exhausted is not final", func(b *tape) { b.snapshotting(); b.cut("ResourceExhausted", false, cutEffect); b.cut("OK", false) }, ""},
		{"no creation time", func(b *tape) {
			b.snapshotting()
			b.cut("OK", false, cutEffect)
			b.steps[len(b.steps)-1].Served[0].Response.(*csi.CreateSnapshotResponse).Snapshot.CreationTime = nil
		}, "spec-violation driver"},
		{"a missing one is not found", func(b *tape) { b.sized(); b.uncut("NotFound") }, "spec-violation driver"},
		{"a missing one is deleted", func(b *tape) { b.sized(); b.uncut("OK") }, ""},
	})
}

func TestContentAndSize(t *testing.T) {
	grown := func(b *tape) {
		b.resizing("")
		b.writeClaim("resizer-2", func(c *corev1.PersistentVolumeClaim) { c.Status.Capacity = storage(20) })
	}
	write := func(b *tape, id string) { b.report(trace.Effect{Op: trace.Written, Volume: id, Content: "new"}) }
	onNode := func(b *tape) {
		b.serve("kubelet@a", &csi.NodeExpandVolumeRequest{VolumeId: "1"}, &csi.NodeExpandVolumeResponse{}, "OK")
	}
	runTapes(t, []tapeCase{
		{"restored", func(b *tape) { b.snapshotted("Delete"); b.restore(10, "1") }, ""},
		{"restored empty", func(b *tape) { b.snapshotted("Delete"); b.restore(10, "3") }, "wrong-content driver"},
		{"restored small", func(b *tape) { b.snapshotted("Delete"); b.restore(5, "1") }, "wrong-size driver"},
		{"a snapshot of other data", func(b *tape) { b.snapshotting(); b.cut("OK", false, snapshotEffect(trace.SnapshotCut, "s", "9")) }, "wrong-content driver"},
		{"a snapshot of what was written", func(b *tape) {
			b.snapshotting()
			write(b, "1")
			b.cut("OK", false, snapshotEffect(trace.SnapshotCut, "s", "new"))
		}, ""},
		{"a snapshot of what was overwritten", func(b *tape) { b.snapshotting(); write(b, "1"); b.cut("OK", false, cutEffect) }, "wrong-content driver"},
		{"written after the cut", func(b *tape) { b.snapshotting(); b.cut("OK", false, cutEffect); write(b, "1"); b.cut("OK", false) }, ""},
		{"expanded", func(b *tape) { b.sized(); b.expand("OK", 20, 20); grown(b) }, ""},
		{"expanded in word only", func(b *tape) { b.sized(); b.expand("OK", 0, 20); grown(b) }, "early-success driver, wrong-size driver"},
		{"never expanded", func(b *tape) { b.sized(); grown(b) }, "wrong-size resizer"},
		{"overstated", func(b *tape) { b.sized(); b.expand("OK", 20, 30) }, "wrong-size driver"},
		{"no size in the answer", func(b *tape) { b.sized(); b.expand("OK", 20, 0) }, "spec-violation driver"},
		{"shrunk", func(b *tape) { b.sized(); b.expand("OK", 30, 30); b.expand("OK", 20, 20) }, "wrong-size driver"},
		{"a smaller file system", func(b *tape) { b.sized(); b.report(trace.Effect{Op: trace.NodeExpanded, Volume: "1", Bytes: 9}) }, ""},
		{"refused the second time", func(b *tape) { b.sized(); b.expand("OK", 20, 20); b.expand("OutOfRange", 0, 0) }, "not-idempotent driver"},
		{"in use the second time", func(b *tape) { b.sized(); b.expand("OK", 20, 20); b.expand("FailedPrecondition", 0, 0) }, ""},
		{"expanded with no mount", func(b *tape) { b.sized(); onNode(b) }, "call-order kubernetes"},
		{"expanded under a mount", func(b *tape) { b.staged(); onNode(b) }, ""},
	})

	b := newTape()
	b.snapshotted("Delete")
	b.restore(5, "3")
	assert.NotContains(t, assertions.Unchecked(b.steps), "wrong-content")
	b.withoutEffects()
	assert.Empty(t, assertions.Audit(b.steps, true))
	assert.Contains(t, assertions.Unchecked(b.steps), "wrong-content")
	assert.Contains(t, assertions.Unchecked(b.steps), "wrong-size")
}

func TestStuckData(t *testing.T) {
	const source = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
	modifying := func(b *tape) {
		b.sized()
		b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeAttributesClassName = new("fast") })
	}
	class := func(b *tape, deleted *metav1.Time) {
		meta := metav1.ObjectMeta{Name: "fast", DeletionTimestamp: deleted, Finalizers: []string{"kubernetes.io/vac-protection"}}
		b.put("user", "vac", &storagev1.VolumeAttributesClass{ObjectMeta: meta, DriverName: tapeDriver})
	}
	runTapes(t, []tapeCase{
		{"no content", func(b *tape) { b.sized(); b.snapshot("new") }, "stuck snapshot-controller"},
		{"no claim to snapshot", func(b *tape) { b.dropClaim(); b.snapshot("new") }, ""},
		{"never cut", (*tape).snapshotting, "stuck snapshotter"},
		{"never said to be ready", func(b *tape) {
			b.snapshotting()
			b.cut("OK", false, cutEffect, readyEffect)
			b.now += time.Hour
			b.cut("OK", false)
		}, "stuck driver"},
		{"a snapshot stays", func(b *tape) { b.snapshotted("Delete"); b.snapshot("deleted") }, "stuck snapshot-controller"},
		{"a snapshot stays for a restore", func(b *tape) { b.snapshotted("Delete"); b.restore(10, "1"); b.snapshot("deleted") }, ""},
		{"a content stays", func(b *tape) { b.snapshotted("Delete"); b.snapshot("deleted"); b.content("deleted", "Delete") }, "stuck snapshotter"},
		{"a claim stays for no snapshot", func(b *tape) { b.snapshotted("Delete"); b.deleteClaimWith(source) }, "stuck snapshot-controller"},
		{"a claim stays for a slow snapshot", func(b *tape) { b.snapshotting(); b.cut("OK", false, cutEffect); b.deleteClaimWith(source) }, ""},
		{"a claim stays for no clone", func(b *tape) { b.sized(); b.deleteClaimWith("provisioner.storage.kubernetes.io/cloning-protection") }, "stuck provisioner"},
		{"a restore has no source", func(b *tape) {
			b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) {
				c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "VolumeSnapshot", Name: "backup"}
			})
		}, ""},
		{"never expanded", func(b *tape) { b.sized(); b.resizing("") }, "stuck resizer"},
		{"the driver cannot expand", func(b *tape) { b.bound(); b.resizing("") }, ""},
		{"expansion keeps failing", func(b *tape) { b.sized(); b.resizing(""); b.expand("Internal", 0, 0); b.expand("Internal", 0, 0) }, "stuck driver"},
		{"no room", func(b *tape) {
			b.sized()
			b.resizing("")
			b.expand("ResourceExhausted", 0, 0)
			b.expand("ResourceExhausted", 0, 0)
		}, ""},
		{"waits to be offline", func(b *tape) { b.sized(); b.resizing(""); b.expand("FailedPrecondition", 0, 0); b.hear() }, ""},
		{"waits for a pod", func(b *tape) { b.sized(); b.resizing(corev1.PersistentVolumeClaimNodeResizePending) }, ""},
		{"has its pod", func(b *tape) { b.sized(); b.pod("a"); b.resizing(corev1.PersistentVolumeClaimNodeResizePending) }, "stuck kubernetes"},
		{"never modified", func(b *tape) { modifying(b); class(b, nil) }, "stuck resizer"},
		{"a deleted class is still named", func(b *tape) { modifying(b); class(b, &metav1.Time{}) }, ""},
		{"a deleted class is free", func(b *tape) { b.sized(); class(b, &metav1.Time{}) }, "stuck kubernetes"},
	})
}

func TestReplicasAndTheirFinalizers(t *testing.T) {
	strips := func(process, finalizer string) func(*tape) {
		return func(b *tape) {
			b.sized()
			b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) { c.Finalizers = []string{finalizer} })
			b.writeClaim(process, func(c *corev1.PersistentVolumeClaim) { c.Finalizers = nil })
		}
	}
	attachesAfter := func(leader string) func(*tape) {
		return func(b *tape) {
			b.bound()
			b.lead(leader)
			b.call("ControllerPublishVolume", "OK", trace.Attached)
		}
	}
	unanswered := func(b *tape) {
		b.call("CreateVolume", "OK", trace.Created)
		b.dropClaim()
	}
	runTapes(t, []tapeCase{
		{"its own", strips("provisioner-2", "provisioner.storage.kubernetes.io/cloning-protection"), ""},
		{"another's", strips("resizer-2", "provisioner.storage.kubernetes.io/cloning-protection"), "foreign-finalizer resizer"},
		{"no replica", strips("backup-2", boundProtection), "foreign-finalizer backup-2"},
		{"shared by two", strips("snapshotter", contentProtection), ""},
		{"the controller's", strips("snapshotter", boundProtection), "foreign-finalizer snapshotter"},
		{"a new leader forgets", func(b *tape) { b.lead("provisioner"); unanswered(b); b.lead("provisioner-2") }, "volume-leak provisioner leak-timeout-restart"},
		{"a deposed leader creates", func(b *tape) { b.lead("provisioner-2"); unanswered(b) }, "volume-leak provisioner deposed-leader-create"},
		{"a deposed leader attaches", attachesAfter("attacher-2"), "attachment-mismatch attacher deposed-leader-attach"},
		{"the leader attaches", attachesAfter("attacher"), "attachment-mismatch attacher"},
		{"a renewal does not", func(b *tape) { b.lead("provisioner"); unanswered(b); b.lead("provisioner") }, "volume-leak provisioner"},
		{"a deposed leader repeats", func(b *tape) {
			b.sized()
			b.expand("OK", 20, 20)
			b.hear()
			b.lead("resizer-2")
			b.expand("OK", 0, 20)
		}, ""},
		{"the leader repeats", func(b *tape) { b.sized(); b.expand("OK", 20, 20); b.hear(); b.lead("resizer"); b.expand("OK", 0, 20) }, "repeated-call resizer"},
	})
}

func TestCachedContent(t *testing.T) {
	mutate := func(b *tape) {
		b.add(trace.Step{Kind: trace.Time, Mutations: []trace.Mutation{{Process: "snapshot-controller", Object: trace.Ref{Kind: "vsc", Name: "content"}}}})
	}
	runTapes(t, []tapeCase{
		{"changed on deletion", func(b *tape) { b.snapshotted("Retain"); b.snapshot("deleted"); mutate(b); b.dropSnapshot() },
			"cache-mutated snapshot-controller snapshot-annotates-cache"},
		{"changed otherwise", func(b *tape) { b.snapshotted("Retain"); mutate(b) }, "cache-mutated snapshot-controller"},
	})
}

func TestSameEndSeesSnapshots(t *testing.T) {
	good, bad := newTape(), newTape()
	good.snapshotted("Delete")
	bad.snapshotting()
	assert.Equal(t, []string{"end-state snapshotter"}, verdicts(t, bad.steps, assertions.SameEnd(bad.steps, good.steps)))
	bad.cut("OK", false, cutEffect)
	assert.Empty(t, assertions.SameEnd(bad.steps, good.steps), "the backend is slow")
}

func TestKubectlShortNames(t *testing.T) {
	c := newCluster()
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "x"}}
	c.write("user", "create", "configmap", nil, settings)
	c.write("user", "delete", "configmap", settings, nil)
	assert.True(t, assertions.Gone(c, "cm/x") && assertions.Happened(c, "user delete cm/x") && assertions.Never(c, "user create vsc"), "%v", c.failures)
	assert.False(t, assertions.Gone(c, "cm/y"))
}
