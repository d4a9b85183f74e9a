package driver

import (
	"cmp"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// mockSource has the id of the volume that a new one is cloned from, or of the snapshot that it is restored from.
type mockSource struct{ volume, snapshot string }

func sourceOf(request *csi.CreateVolumeRequest) mockSource {
	source := request.GetVolumeContentSource()
	return mockSource{source.GetVolume().GetVolumeId(), source.GetSnapshot().GetSnapshotId()}
}

func (s mockSource) describe() *csi.VolumeContentSource {
	switch {
	case s.volume != "":
		return &csi.VolumeContentSource{
			Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: s.volume}},
		}
	case s.snapshot != "":
		return &csi.VolumeContentSource{
			Type: &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: s.snapshot}},
		}
	}
	return nil
}

// The methods below need the mutex.

// sourceData gives the content and size of what a request copies, or says why it cannot be copied.
func (m *Mock) sourceData(request *csi.CreateVolumeRequest) (content string, bytes int64, err error) {
	switch source := sourceOf(request); {
	case source.volume != "" && !m.config.can(canClone):
		return "", 0, status.Errorf(codes.InvalidArgument, "driver %s does not clone volumes", m.config.name())
	case source.volume != "":
		volume, err := m.source(source.volume)
		if err != nil {
			return "", 0, err
		}
		content, bytes = volume.Content, volume.Bytes
	case !m.config.can(canSnapshot):
		return "", 0, status.Errorf(codes.InvalidArgument, "driver %s has no snapshots", m.config.name())
	case m.snapshots[source.snapshot] == nil:
		return "", 0, status.Errorf(codes.NotFound, "snapshot %s does not exist", source.snapshot)
	case m.snapshots[source.snapshot].Pending:
		return "", 0, status.Errorf(codes.Unavailable, "snapshot %s is not ready", source.snapshot)
	case m.inProgress("DeleteSnapshot", source.snapshot):
		return "", 0, status.Errorf(codes.Aborted, "DeleteSnapshot is in progress for the source snapshot %s", source.snapshot)
	default:
		content, bytes = m.snapshots[source.snapshot].Content, m.snapshots[source.snapshot].Bytes
	}
	size := request.GetCapacityRange()
	if asked := cmp.Or(size.GetRequiredBytes(), size.GetLimitBytes(), bytes); asked < bytes {
		return "", 0, status.Errorf(codes.OutOfRange, "a volume of %d bytes cannot hold the %d bytes of its source",
			asked, bytes)
	}
	return content, bytes, nil
}

// source finds a volume to clone or to take a snapshot of.
func (m *Mock) source(id string) (*mockVolume, error) {
	if m.inProgress("DeleteVolume", id) {
		return nil, status.Errorf(codes.Aborted, "DeleteVolume is in progress for the source volume %s", id)
	}
	return m.usable(id)
}

func (m *Mock) inProgress(method, id string) bool {
	return slices.ContainsFunc(m.operations, func(o *mockOperation) bool { return o.method == method && o.key.volume == id })
}

// beingCopied reports whether an unfinished volume or snapshot still reads the source.
func (m *Mock) beingCopied(source mockSource) bool {
	for _, volume := range m.volumes {
		if volume.Creating && volume.source == source {
			return true
		}
	}
	return source.volume != "" && slices.ContainsFunc(m.operations,
		func(o *mockOperation) bool { return o.source == source.volume })
}
