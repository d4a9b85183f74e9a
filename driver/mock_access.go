package driver

import (
	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// mockAccess is the part of a request that a repeated request must match. Mount flags are left out, because a user may
// edit them on a PersistentVolume that is in use.
type mockAccess struct {
	mode     csi.VolumeCapability_AccessMode_Mode
	block    bool
	fsType   string
	readOnly bool
}

func newMockAccess(capability *csi.VolumeCapability, readOnly bool) mockAccess {
	return mockAccess{
		mode:     capability.GetAccessMode().GetMode(),
		block:    capability.GetBlock() != nil,
		fsType:   capability.GetMount().GetFsType(),
		readOnly: readOnly,
	}
}

func (a mockAccess) manyNodes() bool {
	return a.mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY ||
		a.mode == csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER ||
		a.mode == csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
}

func (a mockAccess) manyTargets() bool {
	return a.manyNodes() || a.mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER
}

// supports refuses what this driver cannot do.
func (c MockConfig) supports(capabilities ...*csi.VolumeCapability) error {
	for _, capability := range capabilities {
		if c.NoBlock && capability.GetBlock() != nil {
			return status.Errorf(codes.InvalidArgument, "driver %s does not support block volumes", c.name())
		}
		if access := newMockAccess(capability, false); c.refusesSharing(access) {
			return status.Errorf(codes.InvalidArgument, "driver %s does not support the access mode %s for this volume mode", c.name(), access.mode)
		}
	}
	return nil
}

func (c MockConfig) refusesSharing(access mockAccess) bool {
	switch {
	case !access.manyNodes():
		return false
	case access.block:
		return c.NoSharedBlock
	case access.mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:
		return c.NoSharedReaders
	}
	return c.NoSharedWriters
}

// requireField refuses a request that lacks a field.
func requireField(field, value string) error {
	if value == "" {
		return status.Errorf(codes.InvalidArgument, "%s is missing", field)
	}
	return nil
}

// requireCapabilities refuses a request whose capabilities are missing or incomplete.
func requireCapabilities(capabilities ...*csi.VolumeCapability) error {
	if len(capabilities) == 0 {
		return status.Error(codes.InvalidArgument, "volume_capabilities is missing")
	}
	for _, capability := range capabilities {
		mode := capability.GetAccessMode().GetMode()
		switch {
		case capability == nil:
			return status.Error(codes.InvalidArgument, "volume_capability is missing")
		case capability.GetAccessType() == nil:
			return status.Error(codes.InvalidArgument, "a volume capability is neither block nor mount")
		case mode == csi.VolumeCapability_AccessMode_UNKNOWN || csi.VolumeCapability_AccessMode_Mode_name[int32(mode)] == "":
			return status.Error(codes.InvalidArgument, "a volume capability has no known access mode")
		}
	}
	return nil
}
