package faulty

import (
	"context"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/driver"
)

var cloneSourceUnlocked = Bug{
	Name:       "clone-source-unlocked",
	Summary:    "CreateVolume locks a clone but not its source, which can be deleted before it is copied.",
	Checks:     []string{"false-final-error"},
	controller: func(c cloud) csi.ControllerServer { return &unlockedSource{cloud: c} },
}

type unlockedSource struct {
	cloud
	// busy holds the names that are being cloned to. The id of the source belongs in it too.
	busy sync.Map
}

// CreateVolume makes a blank volume and copies into it. Kubernetes protects the source only
// while the clone's claim exists, and that can be deleted at any time.
func (d *unlockedSource) CreateVolume(
	ctx context.Context, request *csi.CreateVolumeRequest,
) (*csi.CreateVolumeResponse, error) {
	sourceID := request.GetVolumeContentSource().GetVolume().GetVolumeId()
	if _, taken := d.busy.LoadOrStore(request.GetName(), true); taken {
		return nil, status.Errorf(codes.Aborted, "CreateVolume is still in progress for volume %s", request.GetName())
	}
	defer d.busy.Delete(request.GetName())
	if sourceID == "" || d.byName(request.GetName()) == nil && !d.fits(sourceID, request) {
		return d.cloud.CreateVolume(ctx, request)
	}

	blank := proto.CloneOf(request)
	blank.VolumeContentSource = nil
	response, err := d.cloud.CreateVolume(ctx, blank)
	if err != nil {
		return nil, err
	}
	if err := d.fill(ctx, response.GetVolume().GetVolumeId(), sourceID); err != nil {
		return nil, err
	}
	response.Volume.ContentSource = request.GetVolumeContentSource()
	return response, nil
}

// fits reports whether the source is there to be cloned. Other requests are left to the mock.
func (d *unlockedSource) fits(sourceID string, request *csi.CreateVolumeRequest) bool {
	source := d.byID(sourceID)
	return source != nil && source.Bytes <= request.GetCapacityRange().GetRequiredBytes()
}

func (d *unlockedSource) fill(ctx context.Context, id, sourceID string) error {
	if clone := d.byID(id); clone != nil && clone.Content != id {
		return nil
	}
	if err := driver.Pause(ctx, "copying"); err != nil {
		return status.Errorf(codes.Unavailable, "the copy was interrupted: %v", err)
	}
	source := d.byID(sourceID)
	if source == nil {
		// The half-made clone stays behind.
		return status.Errorf(codes.Internal, "cannot read volume %s", sourceID)
	}
	if err := d.backend.Write(id, source.Content); err != nil {
		return status.Error(codes.Aborted, err.Error())
	}
	return nil
}
