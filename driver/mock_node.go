package driver

import (
	"cmp"
	"context"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/sim/trace"
)

// mockEphemeralKey is the volume context key by which the kubelet marks an inline volume.
const mockEphemeralKey = "csi.storage.k8s.io/ephemeral"

type mockNode struct {
	csi.UnimplementedNodeServer
	mockProcess
	node string
}

func (s *mockNode) NodeGetInfo(ctx context.Context, _ *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return mockQuery(ctx, s.mockProcess, "NodeGetInfo", func() (*csi.NodeGetInfoResponse, error) {
		response := &csi.NodeGetInfoResponse{
			NodeId:            s.config.nodeID(s.node),
			MaxVolumesPerNode: int64(max(0, cmp.Or(s.config.AdvertisedLimit, s.config.AttachLimit))),
		}
		if s.config.hasTopology() {
			response.AccessibleTopology = s.config.topology(s.config.zone(s.node))
		}
		return response, nil
	})
}

func (s *mockNode) NodeGetCapabilities(
	ctx context.Context, _ *csi.NodeGetCapabilitiesRequest,
) (*csi.NodeGetCapabilitiesResponse, error) {
	return mockQuery(ctx, s.mockProcess, "NodeGetCapabilities", func() (*csi.NodeGetCapabilitiesResponse, error) {
		response := &csi.NodeGetCapabilitiesResponse{}
		advertise := func(capability csi.NodeServiceCapability_RPC_Type) {
			response.Capabilities = append(response.Capabilities, &csi.NodeServiceCapability{
				Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: capability}},
			})
		}
		if !s.config.NoStage {
			advertise(csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME)
		}
		if s.config.expandsOnNode() {
			advertise(csi.NodeServiceCapability_RPC_EXPAND_VOLUME)
		}
		if s.config.VolumeStats {
			advertise(csi.NodeServiceCapability_RPC_GET_VOLUME_STATS)
		}
		advertise(csi.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER)
		return response, nil
	})
}

// NodeGetVolumeStats reports an empty volume, since nothing is ever written.
func (s *mockNode) NodeGetVolumeStats(
	ctx context.Context, request *csi.NodeGetVolumeStatsRequest,
) (*csi.NodeGetVolumeStatsResponse, error) {
	return mockQuery(ctx, s.mockProcess, "NodeGetVolumeStats", func() (*csi.NodeGetVolumeStatsResponse, error) {
		id, path := request.GetVolumeId(), request.GetVolumePath()
		if err := cmp.Or(requireField("volume_id", id), requireField("volume_path", path)); err != nil {
			return nil, err
		}
		if mount := s.mountAt(path); mount == nil || mount.Volume != id {
			return nil, status.Errorf(codes.NotFound, "volume %s is not mounted at %s", id, path)
		}
		usage := &csi.VolumeUsage{Unit: csi.VolumeUsage_BYTES}
		if volume := s.volumes[id]; volume != nil {
			usage.Total, usage.Available = volume.Bytes, volume.Bytes
		}
		return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{usage}}, nil
	})
}

func (s *mockNode) NodeStageVolume(
	ctx context.Context, request *csi.NodeStageVolumeRequest,
) (*csi.NodeStageVolumeResponse, error) {
	id, path, capability := request.GetVolumeId(), request.GetStagingTargetPath(), request.GetVolumeCapability()
	if err := cmp.Or(s.requireStage(), requireField("volume_id", id), requireField("staging_target_path", path),
		requireCapabilities(capability)); err != nil {
		return nil, err
	}
	err := s.mountOnce(ctx, "NodeStageVolume", Mount{Volume: id, Path: path, Staging: true}, capability, func() error {
		if other := s.findMount(func(m mockMount) bool { return m.Volume == id && m.Staging }); other != nil {
			return status.Errorf(codes.FailedPrecondition, "volume %s is already staged at %s", id, other.Path)
		}
		return s.checkDevice(id)
	})
	if err != nil {
		return nil, err
	}
	return &csi.NodeStageVolumeResponse{}, nil
}

func (s *mockNode) NodePublishVolume(
	ctx context.Context, request *csi.NodePublishVolumeRequest,
) (*csi.NodePublishVolumeResponse, error) {
	id, path, capability := request.GetVolumeId(), request.GetTargetPath(), request.GetVolumeCapability()
	if err := cmp.Or(requireField("volume_id", id), requireField("target_path", path),
		requireCapabilities(capability)); err != nil {
		return nil, err
	}
	err := s.mountOnce(ctx, "NodePublishVolume", Mount{
		Volume: id, Path: path, ReadOnly: request.GetReadonly(),
	}, capability, func() error {
		// An inline volume is never created, attached or staged.
		if request.GetVolumeContext()[mockEphemeralKey] != "true" {
			if err := cmp.Or(s.checkDevice(id), s.checkStaged(id, request.GetStagingTargetPath())); err != nil {
				return err
			}
		}
		shares := newMockAccess(capability, false).manyTargets()
		rival := s.findMount(func(m mockMount) bool {
			return m.Volume == id && !m.Staging && (!shares || !m.access.manyTargets())
		})
		if rival != nil {
			return status.Errorf(codes.FailedPrecondition,
				"volume %s is published at %s, and its access mode allows one target", id, rival.Path)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &csi.NodePublishVolumeResponse{}, nil
}

func (s *mockNode) NodeUnstageVolume(
	ctx context.Context, request *csi.NodeUnstageVolumeRequest,
) (*csi.NodeUnstageVolumeResponse, error) {
	id, path := request.GetVolumeId(), request.GetStagingTargetPath()
	if err := cmp.Or(s.requireStage(), requireField("volume_id", id), requireField("staging_target_path", path)); err != nil {
		return nil, err
	}
	if err := s.unmountOnce(ctx, "NodeUnstageVolume", Mount{Volume: id, Path: path, Staging: true}); err != nil {
		return nil, err
	}
	return &csi.NodeUnstageVolumeResponse{}, nil
}

func (s *mockNode) NodeUnpublishVolume(
	ctx context.Context, request *csi.NodeUnpublishVolumeRequest,
) (*csi.NodeUnpublishVolumeResponse, error) {
	id, path := request.GetVolumeId(), request.GetTargetPath()
	if err := cmp.Or(requireField("volume_id", id), requireField("target_path", path)); err != nil {
		return nil, err
	}
	if err := s.unmountOnce(ctx, "NodeUnpublishVolume", Mount{Volume: id, Path: path}); err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}

// mountOnce looks for an existing mount before it runs the check. An error would tell the kubelet that nothing is
// mounted, and it would then never unmount.
func (s *mockNode) mountOnce(
	ctx context.Context, method string, mount Mount, capability *csi.VolumeCapability, check func() error,
) error {
	access := newMockAccess(capability, mount.ReadOnly)
	mount.Node, mount.Block = s.node, access.block
	return s.perform(ctx, mockTask{method: method, key: mockKey{volume: mount.Volume, node: s.node},
		plan: func() (mockChange, error) {
			if existing := s.mountAt(mount.Path); existing != nil {
				if existing.Mount != mount || existing.access != access {
					return nil, status.Errorf(codes.AlreadyExists, "%s has an incompatible mount of volume %s", mount.Path,
						existing.Volume)
				}
				return nil, nil
			}
			if !s.nodes[s.node] {
				return nil, status.Errorf(codes.FailedPrecondition, "node %s no longer exists", s.node)
			}
			if err := cmp.Or(s.config.supports(capability), check()); err != nil {
				return nil, err
			}
			return func() []trace.Effect { return s.mount(mockMount{mount, s.config.nodeID(s.node), access}) }, nil
		}})
}

// unmountOnce does not require the volume to exist, so that a mount can be removed after its device has gone.
func (s *mockNode) unmountOnce(ctx context.Context, method string, mount Mount) error {
	match := func(m mockMount) bool {
		return m.Node == s.node && m.Volume == mount.Volume && m.Path == mount.Path && m.Staging == mount.Staging
	}
	return s.perform(ctx, mockTask{method: method, key: mockKey{volume: mount.Volume, node: s.node},
		plan: func() (mockChange, error) {
			if s.findMount(match) == nil {
				return nil, nil
			}
			target := s.findMount(func(m mockMount) bool { return m.Volume == mount.Volume && !m.Staging })
			if mount.Staging && target != nil {
				return nil, status.Errorf(codes.FailedPrecondition, "volume %s is still published at %s", mount.Volume, target.Path)
			}
			return func() []trace.Effect { return s.unmount(match) }, nil
		}})
}

// checkDevice requires that the volume is there for this node to mount.
func (s *mockNode) checkDevice(id string) error {
	volume, err := s.usable(id)
	switch {
	case err != nil:
		return err
	case !s.isAccessibleFrom(s.node, volume):
		return status.Errorf(codes.FailedPrecondition, "volume %s is in %s, which node %s cannot reach", id,
			volume.Zone, s.node)
	case s.config.attaches() && !slices.Contains(s.attachedTo(id), s.config.nodeID(s.node)):
		return status.Errorf(codes.FailedPrecondition, "volume %s is not attached to node %s", id, s.node)
	}
	return nil
}

func (s *mockNode) checkStaged(id, path string) error {
	switch mount := s.mountAt(path); {
	case s.config.NoStage:
		return nil
	case path == "":
		return status.Error(codes.FailedPrecondition, "staging_target_path is missing")
	case mount == nil || mount.Volume != id || !mount.Staging:
		return status.Errorf(codes.FailedPrecondition, "volume %s is not staged at %s", id, path)
	}
	return nil
}

func (s *mockNode) requireStage() error {
	if config := s.settings(); config.NoStage {
		return status.Errorf(codes.Unimplemented, "driver %s does not stage volumes", config.name())
	}
	return nil
}

func (s *mockNode) mountAt(path string) *mockMount {
	return s.findMount(func(m mockMount) bool { return m.Path == path })
}

// findMount gives the oldest match on this node, or nil.
func (s *mockNode) findMount(match func(mockMount) bool) *mockMount {
	for i, mount := range s.mounts {
		if mount.Node == s.node && match(mount) {
			return &s.mounts[i]
		}
	}
	return nil
}
