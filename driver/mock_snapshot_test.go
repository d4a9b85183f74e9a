package driver_test

import (
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

func (r *fixture) snapshot(name, source string) (*csi.Snapshot, error) {
	response, err := r.controller.CreateSnapshot(r.ctx, &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: source})
	return response.GetSnapshot(), err
}

func (r *fixture) mustSnapshot(name, source string) *csi.Snapshot {
	snapshot, err := r.snapshot(name, source)
	require.NoError(r.t, err)
	return snapshot
}

func (r *fixture) deleteSnapshot(id string) error {
	return errorOf(r.controller.DeleteSnapshot(r.ctx, &csi.DeleteSnapshotRequest{SnapshotId: id}))
}

func (r *fixture) restore(name, snapshot string) error {
	request := r.request(name)
	request.VolumeContentSource = &csi.VolumeContentSource{
		Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: snapshot}},
	}
	return errorOf(r.controller.CreateVolume(r.ctx, request))
}

func TestASnapshotBecomesReadyDespiteACrash(t *testing.T) {
	withFixture(t, driver.MockConfig{SnapshotDelay: time.Minute}, func(t *testing.T, r *fixture) {
		source := r.mustCreate("source")
		first := r.mustSnapshot("backup", source)
		assert.False(t, first.GetReadyToUse())
		assertCode(t, codes.Unavailable, r.restore("copy", first.GetSnapshotId()))
		r.crash()
		r.start()
		time.Sleep(time.Minute - time.Second)
		assert.Equal(t, []trace.Op{trace.Created, trace.SnapshotCut}, opsOf(r.drain()))
		time.Sleep(time.Second)
		assert.Equal(t, []trace.Op{trace.SnapshotReady}, opsOf(r.drain()))

		again := r.mustSnapshot("backup", source)
		assert.True(t, again.GetReadyToUse())
		assert.Equal(t, first.GetCreationTime().AsTime(), again.GetCreationTime().AsTime())
		assert.NoError(t, r.restore("copy", first.GetSnapshotId()))
	})
}

func TestADeletedSnapshotNeverBecomesReady(t *testing.T) {
	withFixture(t, driver.MockConfig{SnapshotDelay: time.Minute}, func(t *testing.T, r *fixture) {
		require.NoError(t, r.deleteSnapshot(r.mustSnapshot("backup", r.mustCreate("source")).GetSnapshotId()))
		time.Sleep(time.Hour)
		assert.Equal(t, []trace.Op{trace.Created, trace.SnapshotCut, trace.SnapshotDeleted}, opsOf(r.drain()))
	})
}

func TestARestoreHasTheContentOfTheCut(t *testing.T) {
	withFixture(t, driver.MockConfig{}, func(t *testing.T, r *fixture) {
		source := r.mustCreate("source")
		require.NoError(t, r.Write(source, "ledger"))
		id := r.mustSnapshot("backup", source).GetSnapshotId()
		require.NoError(t, r.Write(source, "later"))
		require.NoError(t, r.delete(source))
		require.NoError(t, r.restore("copy", id))
		require.Len(t, r.Volumes(), 1)
		assert.Equal(t, "ledger", r.Volumes()[0].Content)
	})
}

func TestASourceStaysWhileItIsCopied(t *testing.T) {
	latency := map[string]time.Duration{"CreateVolume": time.Minute, "CreateSnapshot": time.Minute}
	withFixture(t, driver.MockConfig{Latency: latency}, func(t *testing.T, r *fixture) {
		source := r.mustCreate("source")
		cutting := inBackground(func() error { return errorOf(r.snapshot("backup", source)) })
		assertCode(t, codes.FailedPrecondition, r.delete(source))
		require.NoError(t, <-cutting)
		require.NoError(t, r.delete(source))

		id := r.Snapshots()[0].ID
		restoring := inBackground(func() error { return r.restore("copy", id) })
		assertCode(t, codes.FailedPrecondition, r.deleteSnapshot(id))
		require.NoError(t, <-restoring)
		assert.NoError(t, r.deleteSnapshot(id))
	})
}
