package audit_test

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/sim/trace"
)

func TestEarlySuccess(t *testing.T) {
	runCases(t, []auditCase{
		{"a retry returns a volume that is not ready", func(b *builder) {
			first := b.send("CreateVolume")
			b.do(trace.Creating)
			b.call("CreateVolume", "OK")
			b.bind()
			b.do(trace.Created)
			b.answer(first, "OK")
		}, "early-success driver"},
		{"a retry is refused until it is ready", func(b *builder) {
			first := b.send("CreateVolume")
			b.do(trace.Creating)
			b.call("CreateVolume", "Aborted")
			b.do(trace.Created)
			b.answer(first, "OK")
			b.call("CreateVolume", "OK")
			b.bind()
		}, ""},
		{"a detach is only queued", func(b *builder) {
			b.attached()
			b.detaching()
			b.call("ControllerUnpublishVolume", "OK")
			b.remove("attacher", "va", "a")
		}, "early-success driver, attachment-mismatch driver"},
		{"a deletion is only queued", func(b *builder) {
			b.bound()
			b.release()
			b.call("DeleteVolume", "OK")
			b.remove("provisioner", "pv", "pvc-1")
		}, "early-success driver, volume-leak driver"},
		{"a retry overtakes an unstage", func(b *builder) {
			b.staged()
			b.dropPod()
			first := b.send("NodeUnstageVolume")
			b.call("NodeUnstageVolume", "OK")
			b.attachment("a", "deleted")
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
			b.do(trace.Unstaged)
			b.answer(first, "OK")
		}, "early-success driver"},
		{"an attach lands after its detach", func(b *builder) {
			b.attaching()
			first := b.send("ControllerPublishVolume")
			b.detaching()
			b.call("ControllerUnpublishVolume", "OK")
			b.remove("attacher", "va", "a")
			b.do(trace.Attached)
			b.answer(first, "OK")
		}, "early-success driver, attachment-mismatch driver"},
		{"the first call rolls back what the second returned", func(b *builder) {
			first := b.send("CreateVolume")
			b.do(trace.Created)
			b.call("CreateVolume", "OK")
			b.bind()
			b.do(trace.Deleted)
			b.answer(first, "Unavailable")
		}, "early-success driver, volume-loss driver"},
		{"the scenario undoes the work under the handler", func(b *builder) {
			b.attaching()
			first := b.send("ControllerPublishVolume")
			b.do(trace.Attached)
			b.externally(trace.Detached)
			b.answer(first, "OK")
			b.attachment("a", "attached")
		}, ""},
	})
}

func TestFalseFinalError(t *testing.T) {
	runCases(t, []auditCase{
		{"the volume exists", func(b *builder) {
			b.call("CreateVolume", "Internal", trace.Creating)
			b.dropClaim()
			b.do(trace.Created)
		}, "false-final-error driver, volume-leak driver"},
		{"the volume comes later", func(b *builder) {
			b.call("CreateVolume", "Internal")
			b.dropClaim()
			b.do(trace.Created)
		}, "false-final-error driver, volume-leak driver"},
		{"a crash does not make the leak a known one", func(b *builder) {
			b.call("CreateVolume", "Internal", trace.Created)
			b.add(trace.Step{Kind: trace.Crash, Process: "provisioner"})
			b.dropClaim()
		}, "false-final-error driver, volume-leak driver"},
		{"the volume was rolled back", func(b *builder) {
			b.call("CreateVolume", "Internal", trace.Created, trace.Deleted)
			b.dropClaim()
		}, ""},
		{"the code is not final", func(b *builder) {
			b.call("CreateVolume", "Unavailable", trace.Created)
			b.call("CreateVolume", "OK")
			b.bind()
		}, ""},
		{"an overlapping stage gets Internal", func(b *builder) {
			b.attached()
			first := b.send("NodeStageVolume")
			b.call("NodeStageVolume", "Internal")
			b.detaching()
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
			b.do(trace.Staged)
			b.answer(first, "OK")
		}, "false-final-error driver, mount-leak driver"},
		{"the calls alone prove it", func(b *builder) {
			b.attached()
			first := b.send("NodeStageVolume")
			b.call("NodeStageVolume", "Internal")
			b.answer(first, "OK")
			b.withoutEffects()
		}, "false-final-error driver"},
	})
}

func TestDuplicateVolume(t *testing.T) {
	runCases(t, []auditCase{
		{"a retry starts again", func(b *builder) {
			first := b.send("CreateVolume")
			b.call("CreateVolume", "OK", trace.Created)
			b.do(trace.Created, "2")
			b.answer(first, "DeadlineExceeded")
			b.bind()
		}, "duplicate-volume driver, volume-leak driver"},
		{"two answers with two ids", func(b *builder) {
			b.call("CreateVolume", "OK")
			b.returns(&csi.Volume{VolumeId: "2"})
			b.call("CreateVolume", "OK")
			b.bind()
		}, "not-idempotent driver, duplicate-volume driver, volume-leak driver"},
		{"the first was deleted", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.call("DeleteVolume", "OK", trace.Deleted)
			b.call("CreateVolume 2", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "2"})
			first := b.send("DeleteVolume")
			b.steps[first-1].Request = &csi.DeleteVolumeRequest{VolumeId: "2"}
			b.do(trace.Deleted, "2")
			b.answer(first, "OK")
			b.dropClaim()
		}, ""},
	})
}

func TestNotIdempotent(t *testing.T) {
	runCases(t, []auditCase{
		{"a replay leaves out the source", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "1", ContentSource: &csi.VolumeContentSource{}})
			b.bind()
			b.call("CreateVolume", "OK")
			b.call("DeleteVolume", "OK", trace.Deleted)
		}, "not-idempotent driver, volume-loss driver"},
		{"a replay is refused", func(b *builder) {
			b.bound()
			b.call("CreateVolume", "AlreadyExists")
		}, "false-final-error driver, not-idempotent driver"},
		{"a changed request is refused", func(b *builder) {
			b.bound()
			first := b.send("CreateVolume")
			b.steps[first-1].Request = &csi.CreateVolumeRequest{Name: "pvc-1"}
			b.answer(first, "AlreadyExists")
		}, ""},
		{"a second deletion is refused", func(b *builder) {
			b.bound()
			b.release()
			b.call("DeleteVolume", "OK", trace.Deleted)
			b.call("DeleteVolume", "NotFound")
			b.remove("provisioner", "pv", "pvc-1")
		}, "not-idempotent driver"},
		{"a mount is stacked", func(b *builder) {
			b.staged()
			b.call("NodeStageVolume", "OK", trace.Staged)
		}, "not-idempotent driver"},
		{"the backend fails under a replay", func(b *builder) {
			b.attached()
			first := b.send("ControllerPublishVolume")
			b.add(trace.Step{Kind: trace.Pause, Fault: true, Failure: &trace.Failure{Code: "Internal"}})
			b.answer(first, "Internal")
		}, ""},
	})
}

func TestSpecViolation(t *testing.T) {
	runCases(t, []auditCase{
		{"too small", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "1", CapacityBytes: 9})
			b.bind()
		}, "spec-violation driver"},
		{"too large", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "1", CapacityBytes: 21})
			b.bind()
		}, "spec-violation driver"},
		{"no id", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{})
			b.bind()
		}, "spec-violation driver"},
		{"the wrong zone", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "1",
				AccessibleTopology: []*csi.Topology{{Segments: map[string]string{"zone": "y"}}}})
			b.bind()
		}, "spec-violation driver"},
		{"a fitting volume", func(b *builder) {
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "1", CapacityBytes: 20,
				AccessibleTopology: []*csi.Topology{{Segments: map[string]string{"zone": "x", "rack": "1"}}}})
			b.bind()
		}, ""},
		{"a restore that is cleaned up for ever", func(b *builder) {
			first := b.send("CreateVolume")
			b.steps[first-1].Request = &csi.CreateVolumeRequest{Name: "pvc-1", VolumeContentSource: &csi.VolumeContentSource{}}
			b.do(trace.Created)
			b.answer(first, "OK")
			b.call("DeleteVolume", "OK", trace.Deleted)
		}, "spec-violation driver, stuck driver"},
		{"a missing volume cannot be deleted", func(b *builder) {
			b.bound()
			b.externally(trace.Deleted)
			b.release()
			b.call("DeleteVolume", "NotFound")
			b.call("DeleteVolume", "NotFound")
		}, "spec-violation driver, stuck driver"},
		{"a missing node cannot be detached from", func(b *builder) {
			b.attached()
			b.externally(trace.Detached)
			b.detaching()
			b.call("ControllerUnpublishVolume", "NotFound")
			b.call("ControllerUnpublishVolume", "NotFound")
		}, "spec-violation driver, stuck driver"},
		{"a detach fails once", func(b *builder) {
			b.attached()
			b.detaching()
			b.call("ControllerUnpublishVolume", "Internal")
			b.call("ControllerUnpublishVolume", "OK", trace.Detached)
			b.remove("attacher", "va", "a")
		}, ""},
		{"nothing to unstage", func(b *builder) {
			b.attached()
			b.call("NodeUnstageVolume", "Internal")
		}, "spec-violation driver"},
		{"a volume in use gives Internal", func(b *builder) {
			b.attached()
			b.call("DeleteVolume", "Internal")
		}, "call-order provisioner, spec-violation driver"},
		{"a full node gives Internal", func(b *builder) {
			b.attaching()
			b.do(trace.Attached)
			b.steps[len(b.steps)-1].Kind, b.steps[len(b.steps)-1].Effects[0].Volume = trace.Note, "other"
			b.call("ControllerPublishVolume", "Internal")
			b.call("ControllerPublishVolume", "Internal")
		}, "spec-violation driver, stuck driver"},
		{"a full node gives ResourceExhausted", func(b *builder) {
			b.attaching()
			b.do(trace.Attached)
			b.steps[len(b.steps)-1].Kind, b.steps[len(b.steps)-1].Effects[0].Volume = trace.Note, "other"
			b.call("ControllerPublishVolume", "ResourceExhausted")
			b.call("ControllerPublishVolume", "ResourceExhausted")
		}, ""},
		{"an overlapping attach gets Internal", func(b *builder) {
			b.attaching()
			first := b.send("ControllerPublishVolume")
			b.call("ControllerPublishVolume", "Internal")
			b.do(trace.Attached)
			b.answer(first, "OK")
			b.attachment("a", "attached")
		}, "spec-violation driver"},
		{"an error has no message", func(b *builder) {
			b.call("CreateVolume", "Unavailable")
			b.steps[len(b.steps)-1].Served[0].Failure.Message = ""
			b.bound()
		}, "spec-violation driver"},
	})
}
