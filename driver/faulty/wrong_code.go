package faulty

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/driver"
)

// These drivers do the right thing, and then report it with Internal. Kubernetes reads the code:
// after a final one it assumes that nothing was done, and nothing is under way.

// internalFor replaces one code with Internal, as a driver's catch-all branch does.
func internalFor(code codes.Code, err error) error {
	if status.Code(err) != code {
		return err
	}
	return status.Error(codes.Internal, status.Convert(err).Message())
}

var finalErrorAfterInsert = Bug{
	Name:       "gce-final-error-after-insert",
	Summary:    "CreateVolume returns Internal when a poll fails, though the backend goes on to make the volume.",
	Checks:     []string{"false-final-error"},
	needs:      pausePoints,
	controller: func(c cloud) csi.ControllerServer { return failedPoll{c} },
}

type failedPoll struct{ cloud }

// CreateVolume should keep Unavailable. If the claim is deleted now, nobody asks again, and the volume leaks.
func (d failedPoll) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	response, err := d.cloud.CreateVolume(ctx, request)
	return response, internalFor(codes.Unavailable, err)
}

var fullNodeInternal = Bug{
	Name:       "full-node-internal",
	Summary:    "ControllerPublishVolume returns Internal for a full node, not ResourceExhausted.",
	Checks:     []string{"spec-violation"},
	needs:      func(config *driver.MockConfig) { config.AttachLimit = cmp.Or(config.AttachLimit, 2) },
	controller: func(c cloud) csi.ControllerServer { return fullNode{c} },
}

type fullNode struct{ cloud }

// ControllerPublishVolume should keep ResourceExhausted, by which a kubelet can tell that its node's limit is out of date.
func (d fullNode) ControllerPublishVolume(
	ctx context.Context, request *csi.ControllerPublishVolumeRequest,
) (*csi.ControllerPublishVolumeResponse, error) {
	response, err := d.cloud.ControllerPublishVolume(ctx, request)
	return response, internalFor(codes.ResourceExhausted, err)
}

var deleteAttachedInternal = Bug{
	Name:       "delete-attached-internal",
	Summary:    "DeleteVolume returns Internal for an attached volume, not FailedPrecondition.",
	Checks:     []string{"spec-violation"},
	controller: func(c cloud) csi.ControllerServer { return deleteAttached{c} },
}

type deleteAttached struct{ cloud }

// DeleteVolume can be called for an attached volume, because the provisioner looks for VolumeAttachments only in its
// cache.
func (d deleteAttached) DeleteVolume(
	ctx context.Context, request *csi.DeleteVolumeRequest,
) (*csi.DeleteVolumeResponse, error) {
	response, err := d.cloud.DeleteVolume(ctx, request)
	return response, internalFor(codes.FailedPrecondition, err)
}

var overlappingStageInternal = Bug{
	Name:    "overlapping-stage-internal",
	Summary: "NodeStageVolume returns Internal while an earlier call is still staging, not Aborted.",
	Checks:  []string{"false-final-error"},
	needs:   pausePoints,
	node:    func(node csi.NodeServer) csi.NodeServer { return overlappingStage{node} },
}

type overlappingStage struct{ csi.NodeServer }

// NodeStageVolume should keep Aborted. The kubelet now thinks that nothing is staged, and will not unstage.
func (d overlappingStage) NodeStageVolume(
	ctx context.Context, request *csi.NodeStageVolumeRequest,
) (*csi.NodeStageVolumeResponse, error) {
	response, err := d.NodeServer.NodeStageVolume(ctx, request)
	return response, internalFor(codes.Aborted, err)
}
