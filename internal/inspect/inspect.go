// Package inspect makes the CSI calls that only read, as a health monitor or an operator would. It judges nothing:
// its calls are steps in the trace, which the checks wrong-list and wrong-lookup read.
package inspect

import (
	"context"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim"
)

const callTimeout = time.Minute

// Inspection is what one driver is asked about. It has only volumes and snapshots that the run has made, and may
// include some that have since been deleted.
type Inspection struct {
	// Controller is the process of the driver's controller plugin.
	Controller string
	Volumes    []Volume
	Snapshots  []Snapshot
	Mounts     []Mount
	// Pools has a request for each StorageClass in each of its zones.
	Pools []*csi.GetCapacityRequest
	// TooLong is told of a method whose list was not read to its end.
	TooLong func(method string, entries int)
}

// Volume is a volume with what it was created with.
type Volume struct {
	ID               string
	Capabilities     []*csi.VolumeCapability
	Context, Secrets map[string]string
}

// Snapshot is a snapshot with the id of its volume.
type Snapshot struct {
	ID, Source string
	Secrets    map[string]string
}

// Mount is a place where a volume was published. Plugin is the process of that node's plugin.
type Mount struct{ Plugin, Volume, Path, StagingPath string }

// Run makes each call that the driver advertises, one after another. It repeats none that fails.
func (in Inspection) Run(p *sim.Process) {
	in.askController(p.Context(), csi.NewControllerClient(p.Connect(in.Controller)))
	for _, mount := range in.Mounts {
		askNode(p.Context(), csi.NewNodeClient(p.Connect(mount.Plugin)), mount)
	}
}

// call gives nil if the call fails.
func call[Request, Response any](
	ctx context.Context, method func(context.Context, *Request, ...grpc.CallOption) (*Response, error), request *Request,
) *Response {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := method(ctx, request)
	if err != nil {
		return nil
	}
	return response
}

func (in Inspection) askController(ctx context.Context, client csi.ControllerClient) {
	advertised := call(ctx, client.ControllerGetCapabilities, &csi.ControllerGetCapabilitiesRequest{})
	if advertised == nil {
		return
	}
	has := map[csi.ControllerServiceCapability_RPC_Type]bool{}
	for _, capability := range advertised.GetCapabilities() {
		has[capability.GetRpc().GetType()] = true
	}
	for _, volume := range in.withMissingVolume() {
		call(ctx, client.ValidateVolumeCapabilities, &csi.ValidateVolumeCapabilitiesRequest{
			VolumeId: volume.ID, VolumeContext: volume.Context, VolumeCapabilities: volume.Capabilities, Secrets: volume.Secrets,
		})
		if has[csi.ControllerServiceCapability_RPC_GET_VOLUME] {
			call(ctx, client.ControllerGetVolume, &csi.ControllerGetVolumeRequest{VolumeId: volume.ID})
		}
	}
	if has[csi.ControllerServiceCapability_RPC_GET_SNAPSHOT] {
		for _, snapshot := range in.Snapshots {
			call(ctx, client.GetSnapshot, &csi.GetSnapshotRequest{SnapshotId: snapshot.ID, Secrets: snapshot.Secrets})
		}
		call(ctx, client.GetSnapshot, &csi.GetSnapshotRequest{SnapshotId: names.NoSuchID, Secrets: in.snapshotSecrets()})
	}
	if has[csi.ControllerServiceCapability_RPC_GET_CAPACITY] {
		for _, pool := range in.Pools {
			call(ctx, client.GetCapacity, pool)
		}
	}
	if has[csi.ControllerServiceCapability_RPC_LIST_VOLUMES] {
		in.tryPaging("ListVolumes", volumePages(ctx, client))
	}
	if has[csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS] {
		in.listSnapshots(ctx, client)
	}
}

// withMissingVolume adds a volume that never existed, and is like the first in all but its id.
func (in Inspection) withMissingVolume() []Volume {
	if len(in.Volumes) == 0 {
		return nil
	}
	missing := in.Volumes[0]
	missing.ID = names.NoSuchID
	return append(in.Volumes[:len(in.Volumes):len(in.Volumes)], missing)
}

// snapshotSecrets are for a request that is about none of the run's snapshots.
func (in Inspection) snapshotSecrets() map[string]string {
	if len(in.Snapshots) == 0 {
		return nil
	}
	return in.Snapshots[0].Secrets
}

func askNode(ctx context.Context, client csi.NodeClient, mount Mount) {
	for _, capability := range call(ctx, client.NodeGetCapabilities, &csi.NodeGetCapabilitiesRequest{}).GetCapabilities() {
		if capability.GetRpc().GetType() != csi.NodeServiceCapability_RPC_GET_VOLUME_STATS {
			continue
		}
		call(ctx, client.NodeGetVolumeStats, &csi.NodeGetVolumeStatsRequest{
			VolumeId: mount.Volume, VolumePath: mount.Path, StagingTargetPath: mount.StagingPath,
		})
		// With the staging path, a driver could rightly answer from that.
		call(ctx, client.NodeGetVolumeStats, &csi.NodeGetVolumeStatsRequest{
			VolumeId: mount.Volume, VolumePath: mount.Path + names.NoSuchPathSuffix,
		})
		return
	}
}
