package driver

import (
	"cmp"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// sourceOf gives the id of the volume to clone, if there is one.
func sourceOf(request *csi.CreateVolumeRequest) string {
	return request.GetVolumeContentSource().GetVolume().GetVolumeId()
}

// cloneSource finds the volume to clone, or says why it cannot be. It needs the mutex.
func (m *Mock) cloneSource(request *csi.CreateVolumeRequest) (*mockVolume, error) {
	if !m.config.clones() {
		return nil, status.Errorf(codes.InvalidArgument, "driver %s does not clone volumes", m.config.name())
	}
	source, err := m.usable(sourceOf(request))
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(m.operations, func(o *mockOperation) bool { return o.method == "DeleteVolume" && o.key.volume == source.ID }) {
		return nil, status.Errorf(codes.Aborted, "DeleteVolume is in progress for the source volume %s", source.ID)
	}
	size := request.GetCapacityRange()
	if bytes := cmp.Or(size.GetRequiredBytes(), size.GetLimitBytes(), source.Bytes); bytes < source.Bytes {
		return nil, status.Errorf(codes.OutOfRange, "a clone of %d bytes cannot hold the %d bytes of volume %s", bytes, source.Bytes, source.ID)
	}
	return source, nil
}

// beingCloned reports whether an unfinished clone still reads the volume. It needs the mutex.
func (m *Mock) beingCloned(id string) bool {
	for _, volume := range m.volumes {
		if volume.Creating && volume.source == id {
			return true
		}
	}
	return false
}
