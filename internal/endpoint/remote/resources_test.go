package remote

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/driver"
)

func connectTo(t *testing.T, d driver.Driver) *Connection {
	// The path of t.TempDir may be too long for a socket.
	folder, err := os.MkdirTemp("", "csi")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	listener, err := net.Listen("unix", filepath.Join(folder, "csi.sock"))
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- driver.Serve(t.Context(), d, "node-1", listener) }()
	t.Cleanup(func() { assert.NoError(t, <-served) })
	c, err := Connect(t.Context(), "unix://"+listener.Addr().String(), time.Minute, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// snapshotted starts a run that makes a volume and a snapshot, and gives the snapshot's alias.
func snapshotted(t *testing.T, c *Connection) (*Run, string) {
	run := c.Begin(func(call func()) { call() })
	volume, err := as[*csi.CreateVolumeResponse](run.forward(csi.Controller_CreateVolume_FullMethodName,
		&csi.CreateVolumeRequest{
			Name: "data", VolumeCapabilities: []*csi.VolumeCapability{{
				AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
				AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
			}},
		}))
	require.NoError(t, err)
	request := &csi.CreateSnapshotRequest{Name: "backup", SourceVolumeId: volume.GetVolume().GetVolumeId()}
	snapshot, err := as[*csi.CreateSnapshotResponse](run.forward(csi.Controller_CreateSnapshot_FullMethodName, request))
	require.NoError(t, err)
	return run, snapshot.GetSnapshot().GetSnapshotId()
}

func TestSnapshotsAreARunsOwnAndGoBeforeTheirVolumes(t *testing.T) {
	mock := driver.NewMock(driver.MockConfig{})
	var refuse atomic.Bool
	d := mock.Driver()
	d.Interceptors = append(d.Interceptors, func(ctx context.Context, request any, _ *grpc.UnaryServerInfo,
		handle grpc.UnaryHandler) (any, error) {
		if _, deletes := request.(*csi.DeleteSnapshotRequest); deletes && refuse.Load() {
			return nil, status.Error(codes.Internal, "locked")
		}
		return handle(ctx, request)
	})
	c := connectTo(t, d)
	first, alias := snapshotted(t, c)
	second, again := snapshotted(t, c)
	assert.Equal(t, alias, again)
	require.Len(t, mock.Snapshots(), 2)

	_, err := first.forward(csi.Controller_DeleteSnapshot_FullMethodName,
		&csi.DeleteSnapshotRequest{SnapshotId: second.snapshots.ids[alias]})
	assert.ErrorContains(t, err, "deletes only snapshots that this run made")
	require.NoError(t, first.cleanUp())

	refuse.Store(true)
	assert.Regexp(t, `left snapshot .*-2-backup \(DeleteSnapshot: Internal: locked\); and volume .*-2-data$`, second.cleanUp())
	assert.Len(t, mock.Snapshots(), 1)
	assert.Len(t, mock.Volumes(), 1)
}
