package faulty

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"
)

// CreateVolume is called twice whenever a reply is lost or late, or the provisioner restarts. These drivers have a
// separate code path for a volume that already exists, and each has a mistake in it.

var replayOmitsContentSource = Bug{
	Name:       "replay-omits-content-source",
	Summary:    "A repeated CreateVolume of a clone or a restore leaves content_source out of its answer.",
	Checks:     []string{"not-idempotent", "spec-violation"},
	controller: func(c cloud) csi.ControllerServer { return omitsSource{c} },
}

type omitsSource struct{ cloud }

// CreateVolume leaves the content source out of a repeated answer, so the provisioner thinks that the volume is blank,
// and deletes it.
func (d omitsSource) CreateVolume(
	ctx context.Context, request *csi.CreateVolumeRequest,
) (*csi.CreateVolumeResponse, error) {
	existed := d.byName(request.GetName()) != nil
	response, err := d.cloud.CreateVolume(ctx, request)
	if err == nil && existed {
		response.Volume.ContentSource = nil
	}
	return response, err
}

var replayOKBeforeReady = Bug{
	Name:       "replay-ok-before-ready",
	Summary:    "A repeated CreateVolume returns OK as soon as the volume has a name, ready or not.",
	Checks:     []string{"early-success"},
	needs:      pausePoints,
	controller: func(c cloud) csi.ControllerServer { return okBeforeReady{c} },
}

type okBeforeReady struct{ cloud }

// CreateVolume should wait for the volume, or return Aborted. The claim is bound to one that cannot be used yet.
func (d okBeforeReady) CreateVolume(
	ctx context.Context, request *csi.CreateVolumeRequest,
) (*csi.CreateVolumeResponse, error) {
	found := d.byName(request.GetName())
	if found == nil || !found.Creating {
		return d.cloud.CreateVolume(ctx, request)
	}
	volume := &csi.Volume{VolumeId: found.ID, CapacityBytes: found.Bytes, ContentSource: request.GetVolumeContentSource()}
	for _, topology := range request.GetAccessibilityRequirements().GetRequisite() {
		if slices.Contains(slices.Collect(maps.Values(topology.GetSegments())), found.Zone) {
			volume.AccessibleTopology = []*csi.Topology{topology}
		}
	}
	return &csi.CreateVolumeResponse{Volume: volume}, nil
}

var replayRejectsOwnVolume = Bug{
	Name:       "replay-rejects-own-volume",
	Summary:    "A repeated CreateVolume compares encryption keys too strictly, and returns AlreadyExists for its own volume.",
	Checks:     []string{"not-idempotent", "false-final-error"},
	controller: func(c cloud) csi.ControllerServer { return strictKey{c} },
}

type strictKey struct{ cloud }

// CreateVolume encrypts every volume, with the class's key or a default one. The backend records
// the key's version too, which the comparison should ignore.
func (d strictKey) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	request = proto.CloneOf(request)
	if request.Parameters == nil {
		request.Parameters = map[string]string{}
	}
	request.Parameters["key"] = cmp.Or(request.Parameters["key"], "default")
	if d.byName(request.GetName()) == nil {
		request.Parameters["key"] += "/versions/1"
	}
	return d.cloud.CreateVolume(ctx, request)
}
