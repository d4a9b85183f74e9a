package driver_test

import (
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/csisim/csisim/driver"
)

func (r *fixture) clone(name, source string, bytes int64) (*csi.Volume, error) {
	request := r.request(name)
	request.CapacityRange.RequiredBytes = bytes
	request.VolumeContentSource = &csi.VolumeContentSource{
		Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: source}},
	}
	response, err := r.controller.CreateVolume(r.ctx, request)
	return response.GetVolume(), err
}

func TestACloneHasItsSourcesContentAndOutlivesIt(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		source := r.mustCreate("source")
		require.NoError(t, r.Write(source, "ledger"))
		first, err := r.clone("copy", source, 0)
		require.NoError(t, err)
		require.NoError(t, r.Write(source, "later"))
		require.NoError(t, r.delete(source))
		again, err := r.clone("copy", source, 0)
		require.NoError(t, err)

		for _, volume := range []*csi.Volume{first, again} {
			assert.Equal(t, source, volume.GetContentSource().GetVolume().GetVolumeId())
		}
		assert.Equal(t, []driver.Volume{{ID: first.GetVolumeId(), Name: "copy", Bytes: 10, Content: "ledger"}}, r.Volumes())
		assert.ErrorContains(t, r.Write(source, "too late"), "has no volume")
	})
}

func TestClonesThatAreRefused(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		source, other := r.mustCreate("source"), r.mustCreate("other")
		assertCode(t, codes.NotFound, errorOf(r.clone("copy", "missing", 10)))
		assertCode(t, codes.InvalidArgument, errorOf(r.clone("copy", "", 10)))
		assertCode(t, codes.OutOfRange, errorOf(r.clone("copy", source, 9)))
		assertCode(t, codes.AlreadyExists, errorOf(r.clone("other", source, 10)))
		assertCode(t, codes.OK, errorOf(r.clone("copy", source, 11)))
		assertCode(t, codes.AlreadyExists, errorOf(r.clone("copy", other, 11)))
		assertCode(t, codes.AlreadyExists, r.create("copy"))
		r.Configure(func(config *driver.MockConfig) { config.NoClone = true })
		assertCode(t, codes.InvalidArgument, errorOf(r.clone("second", source, 10)))
	})
}

func TestCloningAndDeletingTheSourceExcludeEachOther(t *testing.T) {
	latency := map[string]time.Duration{"CreateVolume": time.Minute, "DeleteVolume": time.Minute}
	withFixture(t, driver.MockConfig{Latency: latency}, func(t *testing.T, r *fixture) {
		source := r.mustCreate("source")
		cloning := inBackground(func() error { return errorOf(r.clone("copy", source, 10)) })
		assertCode(t, codes.FailedPrecondition, r.delete(source))
		require.NoError(t, <-cloning)

		deleting := inBackground(func() error { return r.delete(source) })
		assertCode(t, codes.Aborted, errorOf(r.clone("second", source, 10)))
		require.NoError(t, <-deleting)
	})
}

func TestTheZoneOfACopy(t *testing.T) {
	for name, test := range map[string]struct {
		config         driver.MockConfig
		clone, restore string
	}{
		"by default":     {driver.MockConfig{Local: true}, "node-2", "node-2"},
		"local clones":   {driver.MockConfig{Local: true, LocalClones: true}, "node-1", "node-2"},
		"local restores": {driver.MockConfig{Local: true, LocalRestores: true}, "node-2", "node-1"},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, test.config, func(t *testing.T, r *fixture) {
				volume := r.mustCreate("source", "node-1")
				snapshot := r.mustSnapshot("backup", volume).GetSnapshotId()
				check := func(name, zone string, source *csi.VolumeContentSource) {
					request := r.request(name, "node-2", "node-1")
					request.VolumeContentSource = source
					response, err := r.controller.CreateVolume(r.ctx, request)
					require.NoError(t, err)
					assert.Equal(t, zoneTopology(zone).GetSegments(), response.GetVolume().GetAccessibleTopology()[0].GetSegments(), name)

					request = r.request(name+"-elsewhere", "node-2")
					request.VolumeContentSource = source
					want := map[string]codes.Code{"node-1": codes.ResourceExhausted, "node-2": codes.OK}[zone]
					assertCode(t, want, errorOf(r.controller.CreateVolume(r.ctx, request)))
				}
				check("clone", test.clone, &csi.VolumeContentSource{
					Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: volume}},
				})
				check("restore", test.restore, &csi.VolumeContentSource{
					Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: snapshot}},
				})
			})
		})
	}
}
