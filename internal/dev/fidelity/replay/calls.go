package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// callSubject returns a key that identifies a call, or "" for a call that is not compared.
func callSubject(request proto.Message) string {
	switch request := request.(type) {
	case *csi.CreateVolumeRequest:
		return "CreateVolume " + request.GetName()
	case *csi.DeleteVolumeRequest:
		return "DeleteVolume " + request.GetVolumeId()
	case *csi.ControllerPublishVolumeRequest:
		return "ControllerPublishVolume " + request.GetVolumeId() + " " + request.GetNodeId()
	case *csi.ControllerUnpublishVolumeRequest:
		return "ControllerUnpublishVolume " + request.GetVolumeId() + " " + request.GetNodeId()
	case *csi.ControllerExpandVolumeRequest:
		return fmt.Sprintf("ControllerExpandVolume %s %d", request.GetVolumeId(), request.GetCapacityRange().GetRequiredBytes())
	case *csi.ControllerModifyVolumeRequest:
		return fmt.Sprintf("ControllerModifyVolume %s %v", request.GetVolumeId(), request.GetMutableParameters())
	case *csi.CreateSnapshotRequest:
		return "CreateSnapshot " + request.GetName()
	case *csi.DeleteSnapshotRequest:
		return "DeleteSnapshot " + request.GetSnapshotId()
	case *csi.ListSnapshotsRequest:
		return "ListSnapshots " + request.GetSnapshotId()
	case *csi.GetCapacityRequest:
		return fmt.Sprintf("GetCapacity %v %v", request.GetAccessibleTopology().GetSegments(), request.GetParameters())
	}
	return ""
}

// call records a call to the Controller service. code is "OK" or the name of the gRPC error.
func (v *view) call(request, response proto.Message, code string) {
	subject := callSubject(request)
	if subject == "" {
		return
	}
	var document any
	encoded, _ := protojson.Marshal(request) // It has already been on the wire.
	_ = json.Unmarshal(encoded, &document)
	facts := compare.Facts{}
	facts.Add("", document)
	for path := range facts {
		if ignored.MatchString(path) || strings.HasPrefix(path, ".secrets") {
			delete(facts, path)
		}
	}
	v.Lock()
	defer v.Unlock()
	v.subjects["call "+subject+" "+code] = facts
	if created, ok := response.(*csi.CreateVolumeResponse); ok && created.GetVolume() != nil {
		v.aliases[created.GetVolume().GetVolumeId()] = "<id of " + request.(*csi.CreateVolumeRequest).GetName() + ">"
	}
	if cut, ok := response.(*csi.CreateSnapshotResponse); ok && cut.GetSnapshot() != nil {
		v.aliases[cut.GetSnapshot().GetSnapshotId()] = "<id of " + request.(*csi.CreateSnapshotRequest).GetName() + ">"
	}
}

// recorded wraps a driver so that its calls are added to the view.
func (v *view) recorded(d driver.Driver) driver.Driver {
	controller := d.Controller
	d.Controller = func(host driver.Host) csi.ControllerServer { return recorder{controller(host), v} }
	return d
}

type recorder struct {
	csi.ControllerServer
	seen *view
}

func record[In, Out proto.Message](ctx context.Context, seen *view, request In,
	serve func(context.Context, In) (Out, error)) (Out, error) {
	response, err := serve(ctx, request)
	seen.call(request, response, status.Code(err).String())
	return response, err
}

func (r recorder) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.CreateVolume)
}

func (r recorder) DeleteVolume(ctx context.Context, request *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.DeleteVolume)
}

func (r recorder) ControllerPublishVolume(ctx context.Context,
	request *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.ControllerPublishVolume)
}

func (r recorder) ControllerUnpublishVolume(ctx context.Context,
	request *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.ControllerUnpublishVolume)
}

func (r recorder) ControllerExpandVolume(ctx context.Context,
	request *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.ControllerExpandVolume)
}

func (r recorder) ControllerModifyVolume(ctx context.Context,
	request *csi.ControllerModifyVolumeRequest) (*csi.ControllerModifyVolumeResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.ControllerModifyVolume)
}

func (r recorder) CreateSnapshot(ctx context.Context, request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.CreateSnapshot)
}

func (r recorder) DeleteSnapshot(ctx context.Context, request *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.DeleteSnapshot)
}

func (r recorder) ListSnapshots(ctx context.Context, request *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.ListSnapshots)
}

func (r recorder) GetCapacity(ctx context.Context, request *csi.GetCapacityRequest) (*csi.GetCapacityResponse, error) {
	return record(ctx, r.seen, request, r.ControllerServer.GetCapacity)
}
