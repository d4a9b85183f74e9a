package podlog

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/protosanitizer"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const createRequest = `{"name":"a","capacityRange":{"requiredBytes":"9007199254740993"},"parameters":{"Mount_x":"1"},` +
	`"volumeCapabilities":[{"mount":{"fsType":"ext4"},"accessMode":{"mode":"SINGLE_NODE_WRITER"}},{"block":{}}],` +
	`"volumeContentSource":{"snapshot":{"snapshotId":"s"}}}`

// encodings pairs a logged message with the same in protobuf's standard JSON.
var encodings = []struct {
	kind             proto.Message
	logged, standard string
}{
	{&csi.CreateVolumeRequest{}, `{"name":"a","capacity_range":{"required_bytes":9007199254740993},"parameters":{"Mount_x":"1"},` +
		`"secrets":"***stripped***","newer":[1],"volume_content_source":{"Type":{"Snapshot":{"snapshot_id":"s"}}},"volume_capabilities":` +
		`[{"AccessType":{"Mount":{"fs_type":"ext4"}},"access_mode":{"mode":1}},{"AccessType":{"Block":{}}}]}`, createRequest},
	{&csi.ControllerGetCapabilitiesResponse{}, `{"capabilities":[{"Type":{"Rpc":{"type":1}}},{"Type":null},{"rpc":{"type":"NEWER"}}]}`,
		`{"capabilities":[{"rpc":{"type":"CREATE_DELETE_VOLUME"}},{},{"rpc":{}}]}`},
	{&csi.GetPluginCapabilitiesResponse{}, `{"capabilities":[{"Type":{"VolumeExpansion":{"type":1}}}]}`, `{"capabilities":[{"volumeExpansion":{"type":"ONLINE"}}]}`},
	{&csi.ProbeResponse{}, `{"ready":{"value":true}}`, `{"ready":true}`},
	{&csi.Snapshot{}, `{"creation_time":{"seconds":60,"nanos":5000000}}`, `{"creationTime":"1970-01-01T00:01:00.005Z"}`},
	{&csi.Volume{}, `capacity_bytes:1 accessible_topology:<segments:<key:"k" value:"v" > > `, `{"capacityBytes":1,"accessibleTopology":[{"segments":{"k":"v"}}]}`},
}

func TestDecodeCSI(t *testing.T) {
	for _, c := range encodings {
		want, got := proto.Clone(c.kind), proto.Clone(c.kind)
		require.NoError(t, protojson.Unmarshal([]byte(c.standard), want))
		for _, text := range []string{c.logged, c.standard, protosanitizer.StripSecrets(want).String()} {
			require.NoError(t, DecodeCSI(text, got), text)
			require.True(t, proto.Equal(want, got), "%s gave %v", text, got)
		}
	}
}

func TestDecodeCSIRefusesDamage(t *testing.T) {
	for _, text := range []string{"", `{"name":"a`, `{"name":1}`, `{"capacity_range":{"required_bytes":"x"}}`, `{"name":"a"} [response body too large]`} {
		require.ErrorContains(t, DecodeCSI(text, &csi.CreateVolumeRequest{}), "the logged CreateVolumeRequest is unreadable", text)
	}
}

func FuzzDecodeCSI(f *testing.F) {
	for _, c := range encodings {
		f.Add(c.logged)
		f.Add(c.standard)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, c := range encodings {
			first, second := proto.Clone(c.kind), proto.Clone(c.kind)
			if DecodeCSI(text, first) != nil {
				continue
			}
			// What was read survives being logged again.
			require.NoError(t, DecodeCSI(protosanitizer.StripSecrets(first).String(), second))
		}
	})
}
