package faulty

import (
	"context"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The report of this bug has the symptom and no cause. This is one cause that gives the symptom.
var publishNeverRecovers = Bug{
	Name:       "publish-never-recovers",
	Summary:    "ControllerPublishVolume keeps its lock when it outlasts the deadline, so every retry gets Aborted.",
	Checks:     []string{"stuck"},
	needs:      pausePoints,
	controller: func(c cloud) csi.ControllerServer { return &leakedLock{cloud: c} },
}

type leakedLock struct {
	cloud
	attaching sync.Map
}

// ControllerPublishVolume should release the lock with defer. Only a restart of the driver frees it now.
func (d *leakedLock) ControllerPublishVolume(
	ctx context.Context, request *csi.ControllerPublishVolumeRequest,
) (*csi.ControllerPublishVolumeResponse, error) {
	if _, taken := d.attaching.LoadOrStore(request.GetVolumeId(), true); taken {
		return nil, status.Errorf(codes.Aborted, "volume %s is already being attached", request.GetVolumeId())
	}
	response, err := d.cloud.ControllerPublishVolume(ctx, request)
	if ctx.Err() != nil {
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	d.attaching.Delete(request.GetVolumeId())
	return response, err
}
