package faulty

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

var expandOnlyReports = Bug{
	Name:       "expand-only-reports",
	Summary:    "ControllerExpandVolume answers with the size that was asked for, and leaves the volume as it is.",
	Checks:     []string{"early-success", "wrong-size"},
	controller: func(c cloud) csi.ControllerServer { return reportsSize{c} },
}

type reportsSize struct{ cloud }

// ControllerExpandVolume makes the claim show a capacity that its pod does not have.
func (d reportsSize) ControllerExpandVolume(
	ctx context.Context, request *csi.ControllerExpandVolumeRequest,
) (*csi.ControllerExpandVolumeResponse, error) {
	wanted := request.GetCapacityRange().GetRequiredBytes()
	if volume := d.byID(request.GetVolumeId()); volume == nil || volume.Bytes >= wanted {
		return d.cloud.ControllerExpandVolume(ctx, request)
	}
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: wanted}, nil
}
