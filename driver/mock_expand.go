package driver

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/sim/trace"
)

// mockInvalidValue is the one value that the mock refuses for a mutable parameter.
const mockInvalidValue = "invalid"

func (s *mockController) ControllerExpandVolume(
	ctx context.Context, request *csi.ControllerExpandVolumeRequest,
) (*csi.ControllerExpandVolumeResponse, error) {
	id, size := request.GetVolumeId(), request.GetCapacityRange()
	if err := cmp.Or(s.require(canExpand), requireField("volume_id", id), checkRange(size)); err != nil {
		return nil, err
	} else if size == nil {
		return nil, status.Error(codes.InvalidArgument, "capacity_range is missing")
	}
	response := &csi.ControllerExpandVolumeResponse{}
	err := s.perform(ctx, mockTask{method: "ControllerExpandVolume", key: mockKey{volume: id},
		plan: func() (mockChange, error) {
			volume, err := s.usable(id)
			if err != nil {
				return nil, err
			}
			response.CapacityBytes = max(volume.Bytes, size.GetRequiredBytes())
			response.NodeExpansionRequired = s.config.expandsOnNode() && request.GetVolumeCapability().GetBlock() == nil
			inUse := len(s.attachedTo(id)) > 0 || slices.ContainsFunc(s.mounts, func(m mockMount) bool { return m.Volume == id })
			if s.config.OfflineExpansion && inUse && response.CapacityBytes > volume.Bytes {
				return nil, status.Errorf(codes.FailedPrecondition, "volume %s is in use, and can grow only offline", id)
			}
			return s.planExpansion(volume, size)
		}})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// planExpansion plans to make a disk as large as a range requires. It never shrinks one. It needs the mutex.
func (m *Mock) planExpansion(volume *mockVolume, size *csi.CapacityRange) (mockChange, error) {
	switch more := size.GetRequiredBytes() - volume.Bytes; {
	case size.GetLimitBytes() > 0 && volume.Bytes > size.GetLimitBytes():
		return nil, status.Errorf(codes.OutOfRange, "volume %s has %d bytes, which is over the limit", volume.ID, volume.Bytes)
	case more <= 0:
		return nil, nil
	// The spec has no ResourceExhausted for this call.
	case more > m.freeBytes(volume.Zone):
		return nil, status.Errorf(codes.OutOfRange, "not enough capacity: %d more bytes requested, %d free", more,
			m.freeBytes(volume.Zone))
	}
	return func() []trace.Effect {
		volume.Bytes = size.GetRequiredBytes()
		return []trace.Effect{{Driver: m.config.name(), Op: trace.Expanded, Volume: volume.ID, Bytes: volume.Bytes}}
	}, nil
}

func (s *mockNode) NodeExpandVolume(
	ctx context.Context, request *csi.NodeExpandVolumeRequest,
) (*csi.NodeExpandVolumeResponse, error) {
	id, path, size := request.GetVolumeId(), request.GetVolumePath(), request.GetCapacityRange()
	if config := s.settings(); !config.expandsOnNode() {
		return nil, status.Errorf(codes.Unimplemented, "driver %s does not expand volumes on a node", config.name())
	} else if err := cmp.Or(requireField("volume_id", id), requireField("volume_path", path), checkRange(size)); err != nil {
		return nil, err
	}
	response := &csi.NodeExpandVolumeResponse{}
	err := s.perform(ctx, mockTask{method: "NodeExpandVolume", key: mockKey{volume: id, node: s.node},
		plan: func() (mockChange, error) {
			volume, err := s.usable(id)
			if err != nil {
				return nil, err
			} else if mount := s.mountAt(path); mount == nil || mount.Volume != id {
				return nil, status.Errorf(codes.NotFound, "volume %s is not mounted at %s", id, path)
			}
			grow, err := s.planExpansion(volume, size)
			if err != nil {
				return nil, err
			} else if grow != nil && !s.config.NodeExpansionOnly {
				return nil, status.Errorf(codes.OutOfRange, "the disk of volume %s has only %d bytes", id, volume.Bytes)
			}
			response.CapacityBytes = max(volume.Bytes, size.GetRequiredBytes())
			if response.CapacityBytes == volume.usableBytes {
				return nil, nil
			}
			return func() (effects []trace.Effect) {
				if grow != nil {
					effects = grow()
				}
				volume.usableBytes = volume.Bytes
				return append(effects, trace.Effect{
					Driver: s.config.name(), Op: trace.NodeExpanded, Volume: id, Node: s.config.nodeID(s.node), Bytes: volume.Bytes,
				})
			}, nil
		}})
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (s *mockController) ControllerModifyVolume(
	ctx context.Context, request *csi.ControllerModifyVolumeRequest,
) (*csi.ControllerModifyVolumeResponse, error) {
	id, wanted := request.GetVolumeId(), request.GetMutableParameters()
	if err := cmp.Or(s.require(canModify), requireField("volume_id", id), s.settings().checkMutable(wanted)); err != nil {
		return nil, err
	}
	err := s.perform(ctx, mockTask{method: "ControllerModifyVolume", key: mockKey{volume: id},
		plan: func() (mockChange, error) {
			volume, err := s.usable(id)
			if err != nil {
				return nil, err
			}
			// Parameters that the request leaves out keep their values.
			merged := map[string]string{}
			maps.Copy(merged, volume.mutable)
			maps.Copy(merged, wanted)
			if maps.Equal(merged, volume.mutable) {
				return nil, nil
			}
			return func() []trace.Effect {
				volume.mutable = merged
				return []trace.Effect{{Driver: s.config.name(), Op: trace.Modified, Volume: id}}
			}, nil
		}})
	if err != nil {
		return nil, err
	}
	return &csi.ControllerModifyVolumeResponse{}, nil
}

func (c MockConfig) checkMutable(parameters map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		// csi-sanity's name for a parameter that no driver takes.
		if !c.can(canModify) || parameters[key] == mockInvalidValue || key == "XXX_FakeKey" {
			return status.Errorf(codes.InvalidArgument, "driver %s does not take the mutable parameter %s=%s",
				c.name(), key, parameters[key])
		}
	}
	return nil
}
