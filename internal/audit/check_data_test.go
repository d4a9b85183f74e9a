package audit_test

import (
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/sim/trace"
)

func TestSnapshotLeakAndLoss(t *testing.T) {
	runCases(t, []auditCase{
		{"kept", func(b *builder) { b.snapshotted("Delete") }, ""},
		{"deleted", func(b *builder) {
			b.snapshotted("Delete")
			b.snapshot("deleted")
			b.deleteSnapshot("OK", goneEffect)
			b.dropSnapshot()
		}, ""},
		{"forgotten", func(b *builder) { b.snapshotted("Delete"); b.dropSnapshot() }, "snapshot-leak snapshotter"},
		{"forgotten, by the calls alone", func(b *builder) {
			b.snapshotted("Delete")
			b.dropSnapshot()
			b.withoutEffects()
		}, "snapshot-leak snapshotter"},
		{"retained", func(b *builder) { b.snapshotted("Retain"); b.dropSnapshot() }, ""},
		{"cut twice", func(b *builder) {
			b.snapshotted("Delete")
			b.report(snapshotEffect(trace.SnapshotCut, "t", "1"))
		}, "snapshot-leak driver, snapshot-leak driver"},
		{"deleted too soon", func(b *builder) {
			b.snapshotted("Delete")
			b.deleteSnapshot("OK", goneEffect)
		}, "snapshot-loss snapshotter"},
		{"retained and deleted", func(b *builder) {
			b.snapshotted("Retain")
			b.dropSnapshot()
			b.deleteSnapshot("OK", goneEffect)
		}, "snapshot-loss snapshotter"},
		{"dropped by the backend", func(b *builder) {
			b.snapshotted("Delete")
			b.report(goneEffect)
		}, "early-success driver, snapshot-loss driver"},
		{"removed by hand", func(b *builder) {
			b.snapshotted("Delete")
			b.report(goneEffect)
			b.steps[len(b.steps)-1].Kind = trace.Note
		}, ""},
	})
}

func TestSnapshotCalls(t *testing.T) {
	runCases(t, []auditCase{
		{"ready too early", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", true, cutEffect)
			b.content("ready", "Delete")
			b.snapshot("ready")
		}, "early-success driver"},
		{"polled", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect)
			b.deliverReply()
			b.createSnapshot("OK", false)
		}, ""},
		{"repeated", func(b *builder) {
			b.snapshotted("Delete")
			b.createSnapshot("OK", true)
			b.deliverReply()
			b.createSnapshot("OK", true)
		}, "repeated-call snapshotter"},
		{"unready again", func(b *builder) { b.snapshotted("Delete"); b.createSnapshot("OK", false) }, "not-idempotent driver"},
		{"disowned", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("Internal", false, cutEffect)
			b.dropSnapshot()
		}, "false-final-error driver, snapshot-leak driver"},
		{"exhausted is not final", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("ResourceExhausted", false, cutEffect)
			b.createSnapshot("OK", false)
		}, ""},
		{"no creation time", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect)
			b.steps[len(b.steps)-1].Served[0].Response.(*csi.CreateSnapshotResponse).Snapshot.CreationTime = nil
		}, "spec-violation driver"},
		{"a missing one is not found", func(b *builder) { b.sized(); b.deleteSnapshot("NotFound") }, "spec-violation driver"},
		{"a missing one is deleted", func(b *builder) { b.sized(); b.deleteSnapshot("OK") }, ""},
	})
}

func TestContentAndSize(t *testing.T) {
	grown := func(b *builder) {
		b.resizing("")
		b.writeClaim("resizer-2", func(c *corev1.PersistentVolumeClaim) { c.Status.Capacity = storage(20) })
	}
	write := func(b *builder, id string) { b.report(trace.Effect{Op: trace.Written, Volume: id, Content: "new"}) }
	onNode := func(b *builder) {
		b.serve("kubelet@a", &csi.NodeExpandVolumeRequest{VolumeId: "1"}, &csi.NodeExpandVolumeResponse{}, "OK")
	}
	runCases(t, []auditCase{
		{"restored", func(b *builder) { b.snapshotted("Delete"); b.restore(10, "1") }, ""},
		{"restored empty", func(b *builder) { b.snapshotted("Delete"); b.restore(10, "3") }, "wrong-content driver"},
		{"restored small", func(b *builder) { b.snapshotted("Delete"); b.restore(5, "1") }, "wrong-size driver"},
		{"a snapshot of other data", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, snapshotEffect(trace.SnapshotCut, "s", "9"))
		}, "wrong-content driver"},
		{"a snapshot of what was written", func(b *builder) {
			b.snapshotting()
			write(b, "1")
			b.createSnapshot("OK", false, snapshotEffect(trace.SnapshotCut, "s", "new"))
		}, ""},
		{"a snapshot of what was overwritten", func(b *builder) {
			b.snapshotting()
			write(b, "1")
			b.createSnapshot("OK", false, cutEffect)
		}, "wrong-content driver"},
		{"written after the cut", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect)
			write(b, "1")
			b.createSnapshot("OK", false)
		}, ""},
		{"expanded", func(b *builder) { b.sized(); b.expand("OK", 20, 20); grown(b) }, ""},
		{"expanded in word only", func(b *builder) {
			b.sized()
			b.expand("OK", 0, 20)
			grown(b)
		}, "early-success driver, wrong-size driver"},
		{"never expanded", func(b *builder) { b.sized(); grown(b) }, "wrong-size resizer"},
		{"overstated", func(b *builder) { b.sized(); b.expand("OK", 20, 30) }, "wrong-size driver"},
		{"no size in the answer", func(b *builder) { b.sized(); b.expand("OK", 20, 0) }, "spec-violation driver"},
		{"shrunk", func(b *builder) { b.sized(); b.expand("OK", 30, 30); b.expand("OK", 20, 20) }, "wrong-size driver"},
		{"a smaller file system", func(b *builder) {
			b.sized()
			b.report(trace.Effect{Op: trace.NodeExpanded, Volume: "1", Bytes: 9})
		}, ""},
		{"refused the second time", func(b *builder) {
			b.sized()
			b.expand("OK", 20, 20)
			b.expand("OutOfRange", 0, 0)
		}, "not-idempotent driver"},
		{"in use the second time", func(b *builder) {
			b.sized()
			b.expand("OK", 20, 20)
			b.expand("FailedPrecondition", 0, 0)
		}, ""},
		{"expanded with no mount", func(b *builder) { b.sized(); onNode(b) }, "call-order kubernetes"},
		{"expanded under a mount", func(b *builder) { b.staged(); onNode(b) }, ""},
	})

	b := newBuilder()
	b.snapshotted("Delete")
	b.restore(5, "3")
	assert.NotContains(t, audit.Unchecked(b.steps), "wrong-content")
	b.withoutEffects()
	assert.Empty(t, audit.Judge(b.steps, true).Findings)
	assert.Contains(t, audit.Unchecked(b.steps), "wrong-content")
	assert.Contains(t, audit.Unchecked(b.steps), "wrong-size")
}

func TestStuckData(t *testing.T) {
	const source = "snapshot.storage.kubernetes.io/pvc-as-source-protection"
	modifying := func(b *builder) {
		b.sized()
		b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeAttributesClassName = new("fast") })
	}
	class := func(b *builder, deleted *metav1.Time) {
		meta := metav1.ObjectMeta{Name: "fast", DeletionTimestamp: deleted,
			Finalizers: []string{"kubernetes.io/vac-protection"}}
		b.put("user", "vac", &storagev1.VolumeAttributesClass{ObjectMeta: meta, DriverName: testDriver})
	}
	runCases(t, []auditCase{
		{"no content", func(b *builder) { b.sized(); b.snapshot("new") }, "stuck snapshot-controller"},
		{"no claim to snapshot", func(b *builder) { b.dropClaim(); b.snapshot("new") }, ""},
		{"never cut", (*builder).snapshotting, "stuck snapshotter"},
		{"never said to be ready", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect, readyEffect)
			b.now += time.Hour
			b.createSnapshot("OK", false)
		}, "stuck driver"},
		{"a snapshot stays", func(b *builder) { b.snapshotted("Delete"); b.snapshot("deleted") }, "stuck snapshot-controller"},
		{"a snapshot stays for a restore", func(b *builder) {
			b.snapshotted("Delete")
			b.restore(10, "1")
			b.snapshot("deleted")
		}, ""},
		{"a content stays", func(b *builder) {
			b.snapshotted("Delete")
			b.snapshot("deleted")
			b.content("deleted", "Delete")
		}, "stuck snapshotter"},
		{"a claim stays for no snapshot", func(b *builder) {
			b.snapshotted("Delete")
			b.deleteClaimWith(source)
		}, "stuck snapshot-controller"},
		{"a claim stays for a slow snapshot", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect)
			b.deleteClaimWith(source)
		}, ""},
		{"a claim stays for no clone", func(b *builder) {
			b.sized()
			b.deleteClaimWith("provisioner.storage.kubernetes.io/cloning-protection")
		}, "stuck provisioner"},
		{"a restore has no source", func(b *builder) {
			b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) {
				c.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "VolumeSnapshot", Name: "backup"}
			})
		}, ""},
		{"never expanded", func(b *builder) { b.sized(); b.resizing("") }, "stuck resizer"},
		{"the driver cannot expand", func(b *builder) { b.bound(); b.resizing("") }, ""},
		{"expansion keeps failing", func(b *builder) {
			b.sized()
			b.resizing("")
			b.expand("Internal", 0, 0)
			b.expand("Internal", 0, 0)
		}, "stuck driver"},
		{"no room", func(b *builder) {
			b.sized()
			b.resizing("")
			b.expand("ResourceExhausted", 0, 0)
			b.expand("ResourceExhausted", 0, 0)
		}, ""},
		{"waits to be offline", func(b *builder) {
			b.sized()
			b.resizing("")
			b.expand("FailedPrecondition", 0, 0)
			b.deliverReply()
		}, ""},
		{"waits for a pod", func(b *builder) { b.sized(); b.resizing(corev1.PersistentVolumeClaimNodeResizePending) }, ""},
		{"has its pod", func(b *builder) {
			b.sized()
			b.pod("a")
			b.resizing(corev1.PersistentVolumeClaimNodeResizePending)
		}, "stuck kubernetes"},
		{"never modified", func(b *builder) { modifying(b); class(b, nil) }, "stuck resizer"},
		{"a deleted class is still named", func(b *builder) { modifying(b); class(b, &metav1.Time{}) }, ""},
		{"a deleted class is free", func(b *builder) { b.sized(); class(b, &metav1.Time{}) }, "stuck kubernetes"},
	})
}

func TestReplicasAndTheirFinalizers(t *testing.T) {
	strips := func(process, finalizer string) func(*builder) {
		return func(b *builder) {
			b.sized()
			b.writeClaim("user", func(c *corev1.PersistentVolumeClaim) { c.Finalizers = []string{finalizer} })
			b.writeClaim(process, func(c *corev1.PersistentVolumeClaim) { c.Finalizers = nil })
		}
	}
	attachesAfter := func(leader string) func(*builder) {
		return func(b *builder) {
			b.bound()
			b.lead(leader)
			b.call("ControllerPublishVolume", "OK", trace.Attached)
		}
	}
	unanswered := func(b *builder) {
		b.call("CreateVolume", "OK", trace.Created)
		b.dropClaim()
	}
	runCases(t, []auditCase{
		{"its own", strips("provisioner-2", "provisioner.storage.kubernetes.io/cloning-protection"), ""},
		{"another's", strips("resizer-2", "provisioner.storage.kubernetes.io/cloning-protection"), "foreign-finalizer resizer"},
		{"no replica", strips("backup-2", boundProtection), "foreign-finalizer backup-2"},
		{"shared by two", strips("snapshotter", contentProtection), ""},
		{"the controller's", strips("snapshotter", boundProtection), "foreign-finalizer snapshotter"},
		{"a new leader forgets", func(b *builder) {
			b.lead("provisioner")
			unanswered(b)
			b.lead("provisioner-2")
		}, "volume-leak provisioner leak-timeout-restart"},
		{"a deposed leader creates", func(b *builder) {
			b.lead("provisioner-2")
			unanswered(b)
		}, "volume-leak provisioner deposed-leader-create"},
		{"a deposed leader attaches", attachesAfter("attacher-2"), "attachment-mismatch attacher deposed-leader-attach"},
		{"the leader attaches", attachesAfter("attacher"), "attachment-mismatch attacher"},
		{"a renewal does not", func(b *builder) {
			b.lead("provisioner")
			unanswered(b)
			b.lead("provisioner")
		}, "volume-leak provisioner"},
		{"a deposed leader repeats", func(b *builder) {
			b.sized()
			b.expand("OK", 20, 20)
			b.deliverReply()
			b.lead("resizer-2")
			b.expand("OK", 0, 20)
		}, ""},
		{"the leader repeats", func(b *builder) {
			b.sized()
			b.expand("OK", 20, 20)
			b.deliverReply()
			b.lead("resizer")
			b.expand("OK", 0, 20)
		}, "repeated-call resizer"},
	})
}

func TestCachedContent(t *testing.T) {
	mutate := func(b *builder) {
		b.add(trace.Step{Kind: trace.Time,
			Mutations: []trace.Mutation{{Process: "snapshot-controller", Object: trace.Ref{Kind: "vsc", Name: "content"}}}})
	}
	runCases(t, []auditCase{
		{"changed on deletion", func(b *builder) {
			b.snapshotted("Retain")
			b.snapshot("deleted")
			mutate(b)
			b.dropSnapshot()
		},
			"cache-mutated snapshot-controller snapshot-annotates-cache"},
		{"changed otherwise", func(b *builder) { b.snapshotted("Retain"); mutate(b) }, "cache-mutated snapshot-controller"},
	})
}

func TestJudgeEndSeesSnapshots(t *testing.T) {
	good, bad := newBuilder(), newBuilder()
	good.snapshotted("Delete")
	bad.snapshotting()
	assert.Equal(t, []string{"end-state snapshotter"}, summarize(t, bad.steps, audit.JudgeEnd(bad.steps, good.steps).Findings))
	bad.createSnapshot("OK", false, cutEffect)
	assert.Empty(t, audit.JudgeEnd(bad.steps, good.steps).Findings, "the backend is slow")
}
