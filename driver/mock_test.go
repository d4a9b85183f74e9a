package driver_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

func TestMockIDsAreStableAndNeverReused(t *testing.T) {
	var id string
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		id = r.mustCreate("data")
		assert.Regexp(t, `^vol-[0-9a-f]{6}$`, id)
	})
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		r.mustCreate("other")
		assert.Equal(t, id, r.mustCreate("data"))
		require.NoError(t, r.delete(id))
		assert.NotEqual(t, id, r.mustCreate("data"))
	})
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		require.NoError(t, r.AddVolume(driver.Volume{ID: id}))
		assert.NotEqual(t, id, r.mustCreate("data"))
	})
}

func TestMockRefusesBadCreates(t *testing.T) {
	type request = csi.CreateVolumeRequest
	for name, test := range map[string]struct {
		code   codes.Code
		change func(*request)
	}{
		"does not support block": {codes.InvalidArgument, func(r *request) {
			r.Name, r.VolumeCapabilities[0].AccessType = "new",
				&csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
		}},
		"access mode": {codes.InvalidArgument, func(r *request) { r.VolumeCapabilities[0].AccessMode = nil }},
		"volume_content_source": {codes.InvalidArgument, func(r *request) {
			r.VolumeContentSource = &csi.VolumeContentSource{}
		}},
		"the limit is 5":   {codes.OutOfRange, func(r *request) { r.CapacityRange.LimitBytes = 5 }},
		"other parameters": {codes.AlreadyExists, func(r *request) { r.Parameters = map[string]string{"type": "fast"} }},
	} {
		withFixture(t, driver.MockConfig{NoBlock: true}, func(t *testing.T, r *fixture) {
			r.mustCreate("data")
			changed := r.request("data")
			test.change(changed)
			_, err := r.controller.CreateVolume(r.ctx, changed)
			assertCode(t, test.code, err)
			assert.ErrorContains(t, err, name)
		})
	}
}

func TestMockLocalVolumes(t *testing.T) {
	withFixture(t, driver.MockConfig{
		Local: true, Capacity: 15, Zones: map[string]string{"node-1": "east"},
	}, func(t *testing.T, r *fixture) {
		request := r.request("a", "east", "node-2")
		request.AccessibilityRequirements.Preferred = []*csi.Topology{zoneTopology("node-2")}
		response, err := r.controller.CreateVolume(r.ctx, request)
		require.NoError(t, err)
		assert.Equal(t, zoneTopology("node-2").Segments, response.Volume.AccessibleTopology[0].Segments)
		assertCode(t, codes.AlreadyExists, r.create("a", "east"))
		assertCode(t, codes.ResourceExhausted, r.create("b", "node-2"))

		id := r.mustCreate("b", "east")
		assertCode(t, codes.FailedPrecondition, r.attach(id, "node-2"))
		require.NoError(t, r.attach(id, "node-1"))
		capacity, err := r.controller.GetCapacity(r.ctx, &csi.GetCapacityRequest{AccessibleTopology: zoneTopology("east")})
		require.NoError(t, err)
		assert.EqualValues(t, 5, capacity.AvailableCapacity)
	})
}

func TestMockAttachments(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		id := r.mustCreate("data", "node-2")
		require.NoError(t, r.attach(id, "node-1"))
		assertCode(t, codes.FailedPrecondition, r.attach(id, "node-2"))
		assertCode(t, codes.FailedPrecondition, r.delete(id))
		require.NoError(t, r.detach(id, "node-2"))
		r.mode = everywhere
		assertCode(t, codes.AlreadyExists, r.attach(id, "node-1"))
		assertCode(t, codes.FailedPrecondition, r.attach(id, "node-2"))

		require.NoError(t, r.detach(id, "node-1"))
		require.NoError(t, r.attach(id, "node-2"))
		require.NoError(t, r.attach(id, "node-1"))
		assert.Equal(t, []driver.Attachment{{Volume: id, NodeID: "node-1"}, {Volume: id, NodeID: "node-2"}}, r.Attachments())
		require.NoError(t, r.detach(id, ""))
		assert.Empty(t, r.Attachments())
	})
}

func TestMockLimitThatDrops(t *testing.T) {
	withFixture(t, driver.MockConfig{AttachLimit: 2, NodeID: "shared", FirstVolumeID: 4}, func(t *testing.T, r *fixture) {
		require.NoError(t, r.attach(r.mustCreate("a"), "shared"))
		for advertised, want := range map[int]int64{0: 1, 5: 5, -1: 0} {
			r.Configure(func(c *driver.MockConfig) { c.AttachLimit, c.AdvertisedLimit = 1, advertised })
			info, err := r.nodes["node-2"].NodeGetInfo(r.ctx, &csi.NodeGetInfoRequest{})
			require.NoError(t, err)
			assert.Equal(t, want, info.MaxVolumesPerNode)
			assert.Equal(t, "shared", info.NodeId)
		}
		require.EqualError(t, r.attach(r.mustCreate("b"), "shared"),
			"rpc error: code = ResourceExhausted desc = attachment limit exceeded")
		require.NoError(t, r.attach("4", "shared"))
	})
}

func TestMockMountOrder(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		id := r.mustCreate("data")
		assertCode(t, codes.NotFound, r.stage("missing"))
		assertCode(t, codes.FailedPrecondition, r.stage(id))
		require.NoError(t, r.attach(id, "node-1"))
		assertCode(t, codes.FailedPrecondition, r.publish(id, "/a"))
		require.NoError(t, r.stage(id))
		require.NoError(t, r.publish(id, "/a"))
		require.NoError(t, r.publish(id, "/b"))
		assertCode(t, codes.FailedPrecondition, r.unstage(id))
		r.mode = oneWriter
		assertCode(t, codes.AlreadyExists, r.stage(id))
		assertCode(t, codes.AlreadyExists, r.publish(id, "/a"))
		assertCode(t, codes.FailedPrecondition, r.publish(id, "/c"))
	})
}

func TestMockInlineVolume(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		require.NoError(t, errorOf(r.nodes["node-1"].NodePublishVolume(r.ctx, &csi.NodePublishVolumeRequest{
			VolumeId: "csi-1", TargetPath: "/pod", VolumeCapability: r.capability(),
			VolumeContext: map[string]string{"csi.storage.k8s.io/ephemeral": "true"},
		})))
		assert.Equal(t, []trace.Effect{
			{Driver: "mock.csi.io", Op: trace.Published, Volume: "csi-1", Node: "node-1", Path: "/pod"},
		}, r.drain())
		require.NoError(t, r.unpublish("csi-1", "/pod"))
		assert.Empty(t, r.Mounts())
	})
}

func TestMockTearsDownAfterALoss(t *testing.T) {
	for _, test := range []struct {
		lose func(*fixture) error
		want []trace.Op
	}{
		{func(r *fixture) error { return r.RemoveVolume("1") }, []trace.Op{trace.Detached, trace.Deleted}},
		{func(r *fixture) error { return r.RebootNode("node-1") }, []trace.Op{trace.Unpublished, trace.Unstaged}},
		{
			func(r *fixture) error { return r.RemoveNode("node-1") }, []trace.Op{
				trace.Unpublished, trace.Unstaged, trace.Detached,
			},
		},
	} {
		withFixture(t, driver.MockConfig{FirstVolumeID: 1}, func(t *testing.T, r *fixture) {
			r.mustMount()
			r.drain()
			var effects []trace.Effect
			r.Observe(func(more ...trace.Effect) { effects = append(effects, more...) })
			require.NoError(t, test.lose(r))
			assert.Equal(t, test.want, opsOf(effects))
			for _, stage := range mockLifecycle[4:] {
				require.NoError(t, stage.call(r), stage.method)
			}
			assert.ElementsMatch(t, []trace.Op{
				trace.Unpublished, trace.Unstaged, trace.Detached, trace.Deleted,
			}, opsOf(append(effects, r.drain()...)))
		})
	}
}

func TestMockForceDetach(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		id := r.mustMount()
		require.NoError(t, r.detach(id, "node-1"))
		require.NoError(t, r.publish(id, "/pod"), "a final error would make the kubelet forget the mount")
		assertCode(t, codes.FailedPrecondition, r.publish(id, "/other"))
		require.NoError(t, r.delete(id))
		assert.Len(t, r.Mounts(), 2)
	})
}

func TestMockListsInPages(t *testing.T) {
	withFixture(t, driver.MockConfig{FirstVolumeID: 1}, func(t *testing.T, r *fixture) {
		for i := range 3 {
			r.mustCreate(strconv.Itoa(i))
		}
		require.NoError(t, r.attach("1", "node-1"))
		require.NoError(t, r.attach("3", "node-2"))
		page, err := r.controller.ListVolumes(r.ctx, &csi.ListVolumesRequest{MaxEntries: 2})
		require.NoError(t, err)
		require.Len(t, page.Entries, 2)
		assert.Empty(t, page.Entries[0].Status.PublishedNodeIds)

		require.NoError(t, r.delete("2"))
		r.Configure(func(c *driver.MockConfig) {
			c.ControllerCapabilities = []csi.ControllerServiceCapability_RPC_Type{
				csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES,
			}
		})
		page, err = r.controller.ListVolumes(r.ctx, &csi.ListVolumesRequest{MaxEntries: 1, StartingToken: page.NextToken})
		require.NoError(t, err)
		require.Len(t, page.Entries, 1)
		assert.Equal(t, []string{"node-2"}, page.Entries[0].Status.PublishedNodeIds)
		assert.Empty(t, page.NextToken)

		volume, err := r.controller.ControllerGetVolume(r.ctx, &csi.ControllerGetVolumeRequest{VolumeId: "1"})
		require.NoError(t, err)
		assert.Equal(t, []string{"node-1"}, volume.Status.PublishedNodeIds)
	})
}

func TestMockAdvertisesCapabilitiesVerbatim(t *testing.T) {
	want := []csi.ControllerServiceCapability_RPC_Type{1, 12, 4, 5, 6, 3, 7, 11, 13, 9}
	withFixture(t, driver.MockConfig{ControllerCapabilities: want}, func(t *testing.T, r *fixture) {
		response, err := r.controller.ControllerGetCapabilities(r.ctx, &csi.ControllerGetCapabilitiesRequest{})
		require.NoError(t, err)
		var got []csi.ControllerServiceCapability_RPC_Type
		for _, capability := range response.Capabilities {
			got = append(got, capability.GetRpc().GetType())
		}
		assert.Equal(t, want, got)

		id := r.mustCreate("data")
		assertCode(t, codes.Unimplemented, r.attach(id, "node-1"))
		require.NoError(t, r.stage(id))
	})
}

func TestMockRefusesBadInput(t *testing.T) {
	require.NoError(t, slowConfig().Validate())
	require.ErrorContains(t, driver.MockConfig{Latency: map[string]time.Duration{"Create": 1}}.Validate(), `unknown method "Create"`)
	require.ErrorContains(t, driver.MockConfig{Local: true, NoTopology: true}.Validate(), "no topology")

	backend := driver.NewMock(driver.MockConfig{})
	require.NoError(t, backend.AddVolume(driver.Volume{ID: "disk"}))
	require.ErrorContains(t, backend.AddVolume(driver.Volume{ID: "disk"}), "already has a volume disk")
	require.ErrorContains(t, backend.AddVolume(driver.Volume{}), "needs an id")
	require.ErrorContains(t, backend.RemoveVolume("other"), "has no volume other")
	require.ErrorContains(t, backend.RemoveNode("node-9"), "has no node node-9")
}
