package faulty

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/driver"
)

var restoreIsEmpty = Bug{
	Name:       "restore-is-empty",
	Summary:    "CreateVolume from a snapshot makes an empty volume, and answers that it has restored the snapshot.",
	Checks:     []string{"wrong-content"},
	controller: func(c cloud) csi.ControllerServer { return emptyRestore{c} },
}

type emptyRestore struct{ cloud }

// CreateVolume checks that the snapshot exists, and then does not pass it on to the backend.
func (d emptyRestore) CreateVolume(
	ctx context.Context, request *csi.CreateVolumeRequest,
) (*csi.CreateVolumeResponse, error) {
	id := request.GetVolumeContentSource().GetSnapshot().GetSnapshotId()
	if id == "" || d.byName(request.GetName()) == nil && !d.hasSnapshot(func(s driver.Snapshot) bool { return s.ID == id }) {
		return d.cloud.CreateVolume(ctx, request)
	}
	blank := proto.CloneOf(request)
	blank.VolumeContentSource = nil
	response, err := d.cloud.CreateVolume(ctx, blank)
	if err == nil {
		response.Volume.ContentSource = request.GetVolumeContentSource()
	}
	return response, err
}

var duplicateSnapshotOnRetry = Bug{
	Name:    "duplicate-snapshot-on-retry",
	Summary: "A retried CreateSnapshot does not look for its name, and takes another snapshot.",
	Checks:  []string{"snapshot-leak", "not-idempotent"},
	controller: func(c cloud) csi.ControllerServer {
		c.ControllerServer = c.backend.Driver().Controller(taggedHost{c.host})
		return duplicateSnapshot{c}
	},
}

type duplicateSnapshot struct{ cloud }

// CreateSnapshot should answer with the snapshot that has the name. Kubernetes learns only the last id.
func (d duplicateSnapshot) CreateSnapshot(
	ctx context.Context, request *csi.CreateSnapshotRequest,
) (*csi.CreateSnapshotResponse, error) {
	name := request.GetName()
	request = proto.CloneOf(request)
	for task := 2; name != "" && d.hasSnapshot(func(s driver.Snapshot) bool { return s.Name == request.GetName() }); task++ {
		request.Name = fmt.Sprint(name, taskMark, task)
	}
	return d.cloud.CreateSnapshot(ctx, request)
}

var snapshotReadyEarly = Bug{
	Name:    "snapshot-ready-early",
	Summary: "CreateSnapshot always answers ready_to_use, though the backend is still processing the snapshot.",
	Checks:  []string{"early-success"},
	needs: func(config *driver.MockConfig) {
		if config.SnapshotDelay == 0 {
			config.SnapshotDelay = 5 * time.Second
		}
	},
	controller: func(c cloud) csi.ControllerServer { return alwaysReady{c} },
}

type alwaysReady struct{ cloud }

// CreateSnapshot lets a restore start from a snapshot that cannot be read yet.
func (d alwaysReady) CreateSnapshot(
	ctx context.Context, request *csi.CreateSnapshotRequest,
) (*csi.CreateSnapshotResponse, error) {
	response, err := d.cloud.CreateSnapshot(ctx, request)
	if err == nil {
		response.Snapshot.ReadyToUse = true
	}
	return response, err
}

func (c cloud) hasSnapshot(match func(driver.Snapshot) bool) bool {
	return slices.ContainsFunc(c.backend.Snapshots(), match)
}
