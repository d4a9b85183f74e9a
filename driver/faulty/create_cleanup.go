package faulty

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/csisim/csisim/driver"
)

var cleanupDeletesLiveVolume = Bug{
	Name:       "ebs-cleanup-deletes-live-volume",
	Summary:    "CreateVolume deletes its volume when its wait fails, though a retry may have returned that volume.",
	Checks:     []string{"early-success", "volume-loss"},
	controller: func(c cloud) csi.ControllerServer { return cleanup{c} },
}

type cleanup struct{ cloud }

// CreateVolume deletes the volume after a failed wait, to prevent a leak. But nothing stops a retry during the wait,
// and that retry hands the volume to Kubernetes. The retry should get Aborted, and a volume whose id Kubernetes may
// know should never be rolled back.
func (d cleanup) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	existed := d.byName(request.GetName()) != nil
	response, err := d.cloud.CreateVolume(ctx, request)
	if err != nil || existed {
		return response, err
	}
	if err := cmp.Or(driver.Pause(ctx, "waiting"), ctx.Err()); err != nil {
		_, _ = d.DeleteVolume(context.WithoutCancel(ctx), &csi.DeleteVolumeRequest{
			VolumeId: response.GetVolume().GetVolumeId(),
		})
		return nil, status.Errorf(codes.Unavailable, "the volume did not become available: %v", err)
	}
	return response, nil
}
