package faulty

import (
	"context"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

var unpublishOKWhileQueued = Bug{
	Name:       "gce-unpublish-ok-while-queued",
	Summary:    "After an attach has failed on a node, ControllerUnpublishVolume queues its work and returns OK.",
	Checks:     []string{"early-success"},
	needs:      pausePoints,
	controller: func(c cloud) csi.ControllerServer { return &queued{cloud: c, calmAt: map[string]time.Time{}} },
}

// nodeBackoff is how long the driver avoids calling the cloud's API for a node after a failure on it.
const nodeBackoff = 5 * time.Minute

type queued struct {
	cloud
	mutex  sync.Mutex
	calmAt map[string]time.Time
}

func (d *queued) ControllerPublishVolume(
	ctx context.Context, request *csi.ControllerPublishVolumeRequest,
) (*csi.ControllerPublishVolumeResponse, error) {
	response, err := d.cloud.ControllerPublishVolume(ctx, request)
	if err != nil {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.calmAt[request.GetNodeId()] = time.Now().Add(nodeBackoff)
	}
	return response, err
}

// ControllerUnpublishVolume should return Unavailable during the back-off. After its OK the
// VolumeAttachment is gone, and the queued work fails because the request's context has ended.
func (d *queued) ControllerUnpublishVolume(
	ctx context.Context, request *csi.ControllerUnpublishVolumeRequest,
) (*csi.ControllerUnpublishVolumeResponse, error) {
	d.mutex.Lock()
	wait := time.Until(d.calmAt[request.GetNodeId()])
	d.mutex.Unlock()
	if wait <= 0 || request.GetVolumeId() == "" {
		return d.cloud.ControllerUnpublishVolume(ctx, request)
	}
	time.AfterFunc(wait, func() { _, _ = d.cloud.ControllerUnpublishVolume(ctx, request) })
	return &csi.ControllerUnpublishVolumeResponse{}, nil
}
