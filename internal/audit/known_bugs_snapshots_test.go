package audit_test

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/trace"
)

const snapshotController = "snapshot-controller"

var (
	contentRef  = trace.Ref{Kind: "vsc", Name: "content"}
	snapshotRef = trace.Ref{Kind: "vs", Namespace: "default", Name: "backup"}
)

// reply delivers the answer to an API request.
func (b *builder) reply(request int) {
	step := b.steps[request-1]
	b.add(trace.Step{Kind: trace.APIReply, Process: step.Process, Verb: step.Verb,
		Object: step.Object, Failure: step.Failure, Cause: request})
}

func (b *builder) refuse(process, verb string, object trace.Ref, code string) int {
	return b.add(trace.Step{Kind: trace.APIRequest, Process: process,
		Verb: verb, Object: object, Failure: &trace.Failure{Code: code}})
}

func (b *builder) writeContent(process string, edit func(*snapshotv1.VolumeSnapshotContent)) {
	object := b.objects[contentRef].DeepCopyObject().(*snapshotv1.VolumeSnapshotContent)
	edit(object)
	b.put(process, "vsc", object)
}

func TestLookalikesOfContentBugs(t *testing.T) {
	unprotected := func(everProtected bool) func(*builder) {
		return func(b *builder) {
			b.snapshotting()
			if !everProtected {
				b.objects[contentRef].(*snapshotv1.VolumeSnapshotContent).Finalizers = nil
			}
			b.createSnapshot("OK", true, cutEffect, readyEffect)
			b.writeContent(snapshotController, func(c *snapshotv1.VolumeSnapshotContent) { c.Finalizers = nil })
			b.remove(snapshotController, "vs", "backup")
			b.remove(snapshotController, "vsc", "content")
		}
	}
	unversioned := func(watched bool) func(*builder) {
		return func(b *builder) {
			b.snapshotting()
			if watched {
				b.deliverWrite(snapshotController)
			}
			b.reply(b.refuse(snapshotController, "create", contentRef, "AlreadyExists"))
			b.createSnapshot("OK", true, cutEffect, readyEffect)
			b.content("ready", "Delete")
		}
	}
	ghost := func(late bool) func(*builder) {
		return func(b *builder) {
			b.snapshotted("Delete")
			b.snapshot("deleted")
			b.content("deleted", "Delete")
			write := len(b.steps)
			if !late {
				b.reply(write)
			}
			b.deleteSnapshot("OK", goneEffect)
			b.remove("snapshotter", "vsc", "content")
			b.deliverWrite(snapshotController)
			if late {
				b.reply(write)
			}
		}
	}
	unmarked := func(by string) func(*builder) {
		return func(b *builder) {
			b.snapshotted("Delete")
			b.content("deleted", "Delete")
			b.remove(snapshotController, "vs", "backup")
			b.writeContent(by, func(c *snapshotv1.VolumeSnapshotContent) { c.Annotations = nil })
		}
	}
	abandoned := func(by string) func(*builder) {
		return func(b *builder) {
			b.snapshotting()
			b.writeContent("snapshotter", func(c *snapshotv1.VolumeSnapshotContent) {
				c.Annotations = map[string]string{"snapshot.storage.kubernetes.io/volumesnapshot-being-created": "yes"}
			})
			b.createSnapshot("Aborted", false, cutEffect)
			b.content("new", "Delete")
			b.steps[len(b.steps)-1].Process = by
			b.writeContent(snapshotController, func(c *snapshotv1.VolumeSnapshotContent) {
				c.DeletionTimestamp = &metav1.Time{}
			})
			b.dropSnapshot()
		}
	}
	lateCut := func(b *builder) {
		b.sized()
		b.lead("snapshotter-2")
		b.createSnapshot("OK", true, cutEffect, readyEffect)
	}
	erased := func(by string) func(*builder) {
		return func(b *builder) {
			b.sized()
			b.lead("snapshotter")
			b.createSnapshot("OK", true, cutEffect, readyEffect)
			b.deliverReply()
			b.content("ready", "Delete")
			b.writeContent(by, func(c *snapshotv1.VolumeSnapshotContent) { c.Status = nil })
			b.steps[len(b.steps)-1].Verb = "patch-status"
			b.createSnapshot("OK", true)
			b.content("ready", "Delete")
		}
	}
	runCases(t, []auditCase{
		{"a creation unmarked by the controller", abandoned(snapshotController),
			"snapshot-leak snapshot-controller snapshot-creation-unmarked"},
		{"a creation unmarked by the sidecar", abandoned("snapshotter"), "snapshot-leak snapshotter"},
		{"cut by an old leader", lateCut, "snapshot-leak snapshotter deposed-leader-snapshot"},
		{"cut by the leader", func(b *builder) {
			b.sized()
			b.lead("snapshotter")
			b.createSnapshot("OK", true, cutEffect, readyEffect)
		}, "snapshot-leak snapshotter"},
		{"erased by an old leader", erased("snapshotter-2"), "repeated-call snapshotter deposed-leader-status"},
		{"erased by the leader", erased("snapshotter"), "repeated-call snapshotter"},
		{"never had a finalizer", unprotected(false), "snapshot-leak snapshot-controller snapshot-unprotected-content"},
		{"lost its finalizer", unprotected(true), "snapshot-leak snapshot-controller"},
		{"exists before the watch says so", unversioned(false), "stuck snapshot-controller snapshot-unversioned-content"},
		{"exists, as the watch has said", unversioned(true), "stuck snapshot-controller"},
		{"an answer after the removal", ghost(true), "stuck snapshot-controller snapshot-ghost-content"},
		{"an answer before the removal", ghost(false), "stuck snapshot-controller"},
		{"unmarked by the sidecar", unmarked("snapshotter"), "stuck snapshot-controller snapshot-mark-overwritten"},
		{"unmarked by another", unmarked("backup-tool"), "stuck snapshot-controller"},
	})
}

func TestLookalikesOfAKeptSource(t *testing.T) {
	kept := func(watched bool, between func(*builder)) func(*builder) {
		return func(b *builder) {
			b.sized()
			b.deleteClaimWith("snapshot.storage.kubernetes.io/pvc-as-source-protection")
			if watched {
				b.deliverWrite(snapshotController)
			}
			b.snapshot("new")
			b.snapshot("deleted")
			b.deliverWrite(snapshotController)
			between(b)
			b.reply(b.refuse(snapshotController, "update", snapshotRef, "Conflict"))
			b.remove(snapshotController, "vs", "backup")
		}
	}
	sibling := func(seenGone bool) func(*builder) {
		return func(b *builder) {
			other := b.objects[snapshotRef].DeepCopyObject().(*snapshotv1.VolumeSnapshot)
			other.Name, other.UID, other.Status = "other", "9", nil
			b.put("user", "vs", other)
			b.remove(snapshotController, "vs", "other")
			if seenGone {
				b.deliverWrite(snapshotController)
			}
		}
	}
	runCases(t, []auditCase{
		{"its finalizer was never seen", kept(false, func(*builder) {}), "stuck snapshot-controller snapshot-stale-source"},
		{"its finalizer was seen", kept(true, func(*builder) {}), "stuck snapshot-controller"},
		{"another snapshot is cached", kept(true, sibling(false)), "stuck snapshot-controller snapshot-siblings-deleted"},
		{"another was seen to go", kept(true, sibling(true)), "stuck snapshot-controller"},
	})
}

func TestLookalikesOfOtherSidecars(t *testing.T) {
	restoring := func(snapshotGoes bool) func(*builder) {
		return func(b *builder) {
			b.snapshotted("Retain")
			b.restore(10, "1")
			b.deliverReply()
			b.steps[len(b.steps)-1].Failure = &trace.Failure{Code: "DeadlineExceeded"}
			b.remove("user", "pvc", "copy")
			if snapshotGoes {
				b.dropSnapshot()
			}
		}
	}
	retried := func(source string) func(*builder) {
		return func(b *builder) {
			restoring(false)(b)
			b.report(trace.Effect{Op: trace.SnapshotReady, Snapshot: "t"})
			from := &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: source}}}
			b.serve("provisioner",
				&csi.CreateVolumeRequest{Name: "pvc-3", VolumeContentSource: from,
					Parameters: map[string]string{"other": "too"}}, nil, "AlreadyExists")
			b.deliverReply()
		}
	}
	conflicts := func(late bool, count int) func(*builder) {
		return func(b *builder) {
			b.sized()
			b.writeClaim("resizer", func(*corev1.PersistentVolumeClaim) {})
			write := len(b.steps)
			if !late {
				b.reply(write)
			}
			b.resizing(corev1.PersistentVolumeClaimControllerResizeInfeasible)
			b.deliverWrite("resizer")
			if late {
				b.reply(write)
			}
			for range count {
				b.refuse("resizer", "patch-status", claimRef, "Conflict")
			}
		}
	}
	modifyTwice := func(watched bool) func(*builder) {
		return func(b *builder) {
			modify := func() {
				b.serve("resizer", &csi.ControllerModifyVolumeRequest{VolumeId: "1"},
					&csi.ControllerModifyVolumeResponse{}, "OK")
				b.deliverReply()
			}
			b.sized()
			modify()
			b.writeClaim("resizer", func(*corev1.PersistentVolumeClaim) {})
			write := len(b.steps)
			b.steps[write-1].Verb = "patch-status"
			if watched {
				b.deliverWrite("resizer")
			}
			b.reply(write)
			modify()
		}
	}
	lateCreate := func(leader string) func(*builder) {
		return func(b *builder) {
			b.lead(leader)
			b.dropClaim()
			b.callAndReply("CreateVolume", "OK", trace.Created)
		}
	}
	runCases(t, []auditCase{
		{"a restore whose snapshot goes", restoring(true), "volume-leak provisioner leak-restore-source-deleted"},
		{"a restore whose snapshot stays", restoring(false), "volume-leak provisioner"},
		{"a retry with another source", retried("t"), "volume-leak provisioner leak-source-replaced"},
		{"a retry with the same source", retried("s"), "volume-leak provisioner"},
		{"conflicts after a late answer", conflicts(true, 2), "stuck resizer resizer-stale-claim"},
		{"conflicts for no reason", conflicts(false, 2), "stuck resizer"},
		{"one conflict", conflicts(false, 1), ""},
		{"modified again from the cache", modifyTwice(false), "repeated-call resizer double-modify"},
		{"modified again for no reason", modifyTwice(true), "repeated-call resizer"},
		{"created by an old leader", lateCreate("provisioner-2"), "volume-leak provisioner deposed-leader-create"},
		{"created by the leader", lateCreate("provisioner"), "volume-leak provisioner"},
	})
}
