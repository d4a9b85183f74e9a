package replay

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// callSubject returns a key that identifies a call, or "" for a call that is not compared.
func callSubject(node string, request proto.Message) string {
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
	case *csi.NodeStageVolumeRequest:
		return "NodeStageVolume " + request.GetVolumeId() + " " + node
	case *csi.NodeUnstageVolumeRequest:
		return "NodeUnstageVolume " + request.GetVolumeId() + " " + node
	case *csi.NodePublishVolumeRequest:
		return "NodePublishVolume " + request.GetTargetPath() + " " + node
	case *csi.NodeUnpublishVolumeRequest:
		return "NodeUnpublishVolume " + request.GetTargetPath() + " " + node
	case *csi.NodeExpandVolumeRequest:
		return fmt.Sprintf("NodeExpandVolume %s %s %d", request.GetVolumeId(), node, request.GetCapacityRange().GetRequiredBytes())
	}
	return ""
}

// call records a CSI call. code is "OK" or the name of the gRPC error.
func (v *view) call(node string, request, response proto.Message, code string) {
	subject := callSubject(node, request)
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
	if stage, ok := request.(*csi.NodeStageVolumeRequest); ok {
		v.aliases[fmt.Sprintf("%x", sha256.Sum256([]byte(stage.GetVolumeId())))] = "<hash of " + stage.GetVolumeId() + ">"
	}
	if cut, ok := response.(*csi.CreateSnapshotResponse); ok && cut.GetSnapshot() != nil {
		v.aliases[cut.GetSnapshot().GetSnapshotId()] = "<id of " + request.(*csi.CreateSnapshotRequest).GetName() + ">"
	}
}

// recorded wraps a driver so that its calls are added to the view. node is empty for the controller plugin.
func (v *view) recorded(d driver.Driver, node string) driver.Driver {
	d.Interceptors = append(slices.Clone(d.Interceptors),
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			response, err := handler(ctx, request)
			answer, _ := response.(proto.Message) // A call that fails may have none.
			v.call(node, request.(proto.Message), answer, status.Code(err).String())
			return response, err
		})
	return d
}
