package audit_test

import (
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/internal/audit"
	"github.com/csisim/csisim/sim/trace"
)

func (b *builder) pluginCan(capabilities ...*csi.PluginCapability) {
	b.serve("provisioner", &csi.GetPluginCapabilitiesRequest{},
		&csi.GetPluginCapabilitiesResponse{Capabilities: capabilities}, "OK")
}

func (b *builder) lastAnswer() *trace.Served { return &b.steps[len(b.steps)-1].Served[0] }

// causes gives the findings of a run that has not come to rest.
func (b *builder) causes() (causes []string) {
	for _, finding := range audit.Judge(b.steps, false).Findings {
		if finding.Warning {
			finding.Cause += " (warning)"
		}
		causes = append(causes, finding.Blame+": "+finding.Cause)
	}
	return causes
}

func TestFieldsOfAnswers(t *testing.T) {
	long := func(bytes int) string { return strings.Repeat("x", bytes) }
	volume := func(v *csi.Volume) proto.Message { return &csi.CreateVolumeResponse{Volume: v} }
	snapshot := func(s *csi.Snapshot) proto.Message { return &csi.CreateSnapshotResponse{Snapshot: s} }
	in := func(segments map[string]string) proto.Message {
		return volume(&csi.Volume{AccessibleTopology: []*csi.Topology{{Segments: segments}}})
	}
	for _, c := range []struct {
		response proto.Message
		want     string
	}{
		{volume(&csi.Volume{VolumeId: long(128), VolumeContext: map[string]string{"k": long(4095)}}), ""},
		{volume(&csi.Volume{VolumeId: long(129)}), "a volume_id of more than 128 bytes"},
		{volume(&csi.Volume{VolumeContext: map[string]string{"k": long(4096)}}), "a volume_context of more than 4 KiB"},
		{volume(&csi.Volume{CapacityBytes: -1}), "a negative capacity_bytes"},
		{snapshot(&csi.Snapshot{SnapshotId: long(129)}), "a snapshot_id of more than 128 bytes"},
		{snapshot(&csi.Snapshot{SizeBytes: -1}), "a negative size_bytes"},
		{&csi.ControllerPublishVolumeResponse{PublishContext: map[string]string{"k": long(4096)}},
			"a publish_context of more than 4 KiB"},
		{&csi.GetCapacityResponse{AvailableCapacity: -1}, "a negative size"},
		{&csi.ListVolumesResponse{Entries: make([]*csi.ListVolumesResponse_Entry, 2)}, "more entries than max_entries"},
		{&csi.NodeGetInfoResponse{NodeId: long(256)}, ""},
		{&csi.NodeGetInfoResponse{NodeId: long(257)}, "a node_id of more than 256 bytes"},
		{&csi.NodeGetInfoResponse{}, "no node_id"},
		{&csi.NodeGetInfoResponse{NodeId: "a", MaxVolumesPerNode: -1}, "a negative max_volumes_per_node"},
		{&csi.GetPluginInfoResponse{Name: "my_driver", VendorVersion: "1"},
			"a name that is not a domain name of at most 63 characters"},
		{&csi.GetPluginInfoResponse{Name: testDriver}, "no vendor_version (warning)"},
		{in(map[string]string{"a.io/zone": "z_1", "a.io/Rack": "1", "row": "r"}), ""},
		{in(map[string]string{"A.io/zone": "z"}), "a malformed topology key"},
		{in(map[string]string{"zone": ""}), "a malformed topology segment"},
		{in(map[string]string{"zone": "z", "Zone": "z"}), "topology keys that differ only in case"},
		{in(map[string]string{"a.io/zone": "z", "b.io/rack": "r"}), "topology keys with different prefixes (warning)"},
	} {
		b := newBuilder()
		// This request is not followed through a volume's life, so only the answer's fields are judged.
		b.serve("attacher", &csi.ListVolumesRequest{MaxEntries: 1}, c.response, "OK")
		assert.Equal(t, c.want, strings.TrimPrefix(strings.Join(b.causes(), ", "), "driver: ListVolumes returned "))
	}
}

func TestWhatTheSpecForbids(t *testing.T) {
	offline := &csi.PluginCapability{Type: &csi.PluginCapability_VolumeExpansion_{
		VolumeExpansion: &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_OFFLINE},
	}}
	expandsInUse := func(code string) func(*builder) {
		return func(b *builder) {
			b.pluginCan(offline)
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "1", CapacityBytes: 10})
			b.call("ControllerPublishVolume", "OK")
			b.expand(code, 0, 20)
		}
	}
	const asked = "resizer: ControllerExpandVolume of a volume in use"
	for _, c := range []auditCase{
		{"topology without its capability", func(b *builder) {
			b.pluginCan()
			b.call("CreateVolume", "OK", trace.Created)
			b.returns(&csi.Volume{VolumeId: "1",
				AccessibleTopology: []*csi.Topology{{Segments: map[string]string{"zone": "x"}}}})
		}, "driver: CreateVolume returned accessible_topology without VOLUME_ACCESSIBILITY_CONSTRAINTS"},
		{"status details", func(b *builder) {
			b.call("CreateVolume", "Aborted")
			b.lastAnswer().Failure.HasDetails = true
		}, "driver: CreateVolume returned an error with status details"},
		{"a capability with no method", func(b *builder) {
			b.attaching()
			b.call("ControllerPublishVolume", "Unimplemented")
		}, "driver: ControllerPublishVolume is not implemented"},
		{"another creation time", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect)
			b.createSnapshot("OK", false)
			b.lastAnswer().Response.(*csi.CreateSnapshotResponse).Snapshot.CreationTime.Seconds++
		}, "driver: a repeated CreateSnapshot changed creation_time"},
		{"an offline driver refuses", expandsInUse("FailedPrecondition"), asked},
		{"an offline driver expands", expandsInUse("OK"), asked + ", driver: ControllerExpandVolume expanded a volume in use"},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := newBuilder()
			c.play(b)
			assert.Equal(t, c.want, strings.Join(b.causes(), ", "))
		})
	}
}

func TestWhatTheSpecAllows(t *testing.T) {
	runCases(t, []auditCase{
		{"an upload fails", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect)
			b.createSnapshot("Internal", false)
			b.createSnapshot("Internal", false)
		}, ""},
		{"but not once the snapshot is ready", func(b *builder) {
			b.snapshotting()
			b.createSnapshot("OK", false, cutEffect)
			b.report(readyEffect)
			b.createSnapshot("Internal", false)
			b.content("ready", "Delete")
			b.snapshot("ready")
		}, "false-final-error driver, not-idempotent driver"},
		{"a deleted node is not found", func(b *builder) {
			b.attached()
			b.add(trace.Step{Kind: trace.Note, Verb: "node", Detail: "delete a"})
			b.externally(trace.Detached)
			b.detaching()
			b.call("ControllerUnpublishVolume", "NotFound")
			b.call("ControllerUnpublishVolume", "OK")
			b.remove("attacher", "va", "a")
		}, ""},
	})
}

func TestLastingNotFoundFailsOnlyIfTheVolumeIsKnownToBeDetached(t *testing.T) {
	b := newBuilder()
	b.attached()
	b.add(trace.Step{Kind: trace.Note, Verb: "node", Detail: "delete a"})
	b.detaching()
	b.call("ControllerUnpublishVolume", "NotFound")
	b.call("ControllerUnpublishVolume", "NotFound")
	for _, fails := range []bool{true, false} {
		findings := audit.Judge(b.steps, true).Findings
		require.Equal(t, []string{"stuck driver"}, summarize(t, b.steps, findings))
		assert.Equal(t, fails, findings[0].Fails(false))
		b.withoutEffects()
	}
}
