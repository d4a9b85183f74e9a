package faulty

import (
	"context"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

var unstageRetryOvertakes = Bug{
	Name:    "unstage-retry-overtakes",
	Summary: "A retried NodeUnstageVolume finds no mount entry while the first is still unmounting, and returns OK.",
	Checks:  []string{"early-success"},
	needs:   pausePoints,
	node:    func(node csi.NodeServer) csi.NodeServer { return &overtakes{NodeServer: node} },
}

type overtakes struct {
	csi.NodeServer
	// unlisted holds the paths that have left the mount table, though umount is still writing their data out.
	unlisted sync.Map
}

// NodeUnstageVolume should take a lock for the volume, and return Aborted. After its OK the
// volume is detached in the middle of the unmount.
func (d *overtakes) NodeUnstageVolume(
	ctx context.Context, request *csi.NodeUnstageVolumeRequest,
) (*csi.NodeUnstageVolumeResponse, error) {
	if _, gone := d.unlisted.LoadOrStore(request.GetStagingTargetPath(), true); gone {
		return &csi.NodeUnstageVolumeResponse{}, nil
	}
	defer d.unlisted.Delete(request.GetStagingTargetPath())
	return d.NodeServer.NodeUnstageVolume(ctx, request)
}
