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

func (s *mockController) ControllerPublishVolume(
	ctx context.Context, request *csi.ControllerPublishVolumeRequest,
) (*csi.ControllerPublishVolumeResponse, error) {
	id, capability := request.GetVolumeId(), request.GetVolumeCapability()
	if err := cmp.Or(s.requireAttach(), requireField("volume_id", id), requireField("node_id", request.GetNodeId()),
		requireCapabilities(capability)); err != nil {
		return nil, err
	}
	wanted := mockAttachment{
		Attachment{Volume: id, NodeID: request.GetNodeId()}, newMockAccess(capability, request.GetReadonly()),
	}
	err := s.perform(ctx, mockTask{method: "ControllerPublishVolume", key: mockKey{volume: id},
		plan: func() (mockChange, error) {
			if slices.Contains(s.attachments, wanted) {
				return nil, nil
			}
			if err := cmp.Or(s.config.supports(capability), s.checkAccessible(wanted),
				s.checkOtherAttachments(wanted)); err != nil {
				return nil, err
			}
			return func() []trace.Effect { return s.attach(wanted) }, nil
		}})
	if err != nil {
		return nil, err
	}
	return &csi.ControllerPublishVolumeResponse{}, nil
}

// checkAccessible requires that the volume and the node exist, and that the volume is accessible from the node.
func (s *mockController) checkAccessible(wanted mockAttachment) error {
	volume, err := s.usable(wanted.Volume)
	if err != nil {
		return err
	}
	nodes := s.nodesWithID(wanted.NodeID)
	if len(nodes) == 0 {
		return status.Errorf(codes.NotFound, "node %s does not exist", wanted.NodeID)
	}
	if !slices.ContainsFunc(nodes, func(node string) bool { return s.isAccessibleFrom(node, volume) }) {
		return status.Errorf(codes.FailedPrecondition, "volume %s is in %s, which node %s cannot reach", volume.ID,
			volume.Zone, wanted.NodeID)
	}
	return nil
}

func (s *mockController) checkOtherAttachments(wanted mockAttachment) error {
	if slices.Contains(s.attachedTo(wanted.Volume), wanted.NodeID) {
		return status.Errorf(codes.AlreadyExists, "volume %s is attached to node %s with another capability",
			wanted.Volume, wanted.NodeID)
	}
	onNode := 0
	for _, other := range s.attachments {
		if other.Volume == wanted.Volume && (!other.access.manyNodes() || !wanted.access.manyNodes()) {
			return status.Errorf(codes.FailedPrecondition, "volume %s is attached to node %s", other.Volume, other.NodeID)
		}
		if other.NodeID == wanted.NodeID {
			onNode++
		}
	}
	if s.config.AttachLimit > 0 && onNode >= s.config.AttachLimit {
		return status.Error(codes.ResourceExhausted, "attachment limit exceeded")
	}
	return nil
}

// ControllerUnpublishVolume succeeds if the volume or the node is gone, and does not look
// at mounts: Kubernetes detaches by force from a node that cannot unmount.
func (s *mockController) ControllerUnpublishVolume(
	ctx context.Context, request *csi.ControllerUnpublishVolumeRequest,
) (*csi.ControllerUnpublishVolumeResponse, error) {
	id, node := request.GetVolumeId(), request.GetNodeId()
	if err := cmp.Or(s.requireAttach(), requireField("volume_id", id)); err != nil {
		return nil, err
	}
	match := func(a mockAttachment) bool { return a.Volume == id && (node == "" || a.NodeID == node) }
	err := s.perform(ctx, mockTask{method: "ControllerUnpublishVolume", key: mockKey{volume: id},
		plan: func() (mockChange, error) {
			if !slices.ContainsFunc(s.attachments, match) {
				return nil, nil
			}
			return func() []trace.Effect { return s.detach(match) }, nil
		}})
	if err != nil {
		return nil, err
	}
	return &csi.ControllerUnpublishVolumeResponse{}, nil
}

func (s *mockController) requireAttach() error {
	if config := s.settings(); !config.attaches() {
		return status.Errorf(codes.Unimplemented, "driver %s does not attach volumes", config.name())
	}
	return nil
}
