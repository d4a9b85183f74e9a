package driver_test

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

func (r *fixture) expand(id string, bytes int64) error {
	return errorOf(r.controller.ControllerExpandVolume(r.ctx, &csi.ControllerExpandVolumeRequest{
		VolumeId: id, CapacityRange: &csi.CapacityRange{RequiredBytes: bytes},
	}))
}

func TestOfflineExpansionWaitsForTheDetach(t *testing.T) {
	withFixture(t, driver.MockConfig{OfflineExpansion: true}, func(t *testing.T, r *fixture) {
		id := r.mustCreate("data")
		require.NoError(t, r.attach(id, "node-1"))
		assertCode(t, codes.FailedPrecondition, r.expand(id, 20))
		require.NoError(t, r.detach(id, "node-1"))
		require.NoError(t, r.expand(id, 20))
		require.NoError(t, r.attach(id, "node-1"))
		assertCode(t, codes.OK, r.expand(id, 20))
		assert.Equal(t, []trace.Op{
			trace.Created, trace.Attached, trace.Detached, trace.Expanded, trace.Attached,
		}, opsOf(r.drain()))
	})
}

func TestExpansionNeedsRoomAndNeverShrinks(t *testing.T) {
	withFixture(t, driver.MockConfig{Capacity: 25}, func(t *testing.T, r *fixture) {
		id := r.mustCreate("data")
		assertCode(t, codes.OutOfRange, r.expand(id, 26))
		assert.EqualValues(t, 10, r.Volumes()[0].Bytes)
		require.NoError(t, r.expand(id, 25))
		require.NoError(t, r.expand(id, 15))
		assert.EqualValues(t, 25, r.Volumes()[0].Bytes)
		assertCode(t, codes.ResourceExhausted, r.create("other"))
	})
}
