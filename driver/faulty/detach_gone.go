package faulty

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var unpublishErrorsWhenGone = Bug{
	Name:       "unpublish-errors-when-already-gone",
	Summary:    "ControllerUnpublishVolume returns NotFound when the machine or the volume has been deleted.",
	Checks:     []string{"stuck"},
	controller: func(c cloud) csi.ControllerServer { return alreadyGone{c} },
}

type alreadyGone struct{ cloud }

// ControllerUnpublishVolume should return OK, since what is gone is not attached. The attacher
// retries every error, so the VolumeAttachment and its PersistentVolume stay for ever.
func (d alreadyGone) ControllerUnpublishVolume(
	ctx context.Context, request *csi.ControllerUnpublishVolumeRequest,
) (*csi.ControllerUnpublishVolumeResponse, error) {
	switch id, node := request.GetVolumeId(), request.GetNodeId(); {
	case id != "" && d.byID(id) == nil:
		return nil, status.Errorf(codes.NotFound, "volume %s does not exist", id)
	case id != "" && node != "" && !d.backend.HasNode(node):
		return nil, status.Errorf(codes.NotFound, "node %s does not exist", node)
	}
	return d.cloud.ControllerUnpublishVolume(ctx, request)
}
