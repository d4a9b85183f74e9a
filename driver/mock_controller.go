package driver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// mockTokenPrefix starts a list token. The rest is the last id of the page before, so a
// token stays good when volumes come and go.
const mockTokenPrefix = "after:"

// mockController is the Controller service. This file has the calls that change nothing.
type mockController struct {
	csi.UnimplementedControllerServer
	mockProcess
}

func (s *mockController) ControllerGetCapabilities(
	ctx context.Context, _ *csi.ControllerGetCapabilitiesRequest,
) (*csi.ControllerGetCapabilitiesResponse, error) {
	return mockQuery(ctx, s.mockProcess, "ControllerGetCapabilities", func() (*csi.ControllerGetCapabilitiesResponse, error) {
		response := &csi.ControllerGetCapabilitiesResponse{}
		for _, capability := range s.config.controllerCapabilities() {
			response.Capabilities = append(response.Capabilities, &csi.ControllerServiceCapability{
				Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: capability}},
			})
		}
		return response, nil
	})
}

func (s *mockController) ValidateVolumeCapabilities(
	ctx context.Context, request *csi.ValidateVolumeCapabilitiesRequest,
) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	return mockQuery(ctx, s.mockProcess, "ValidateVolumeCapabilities", func() (*csi.ValidateVolumeCapabilitiesResponse, error) {
		capabilities := request.GetVolumeCapabilities()
		if err := cmp.Or(requireField("volume_id", request.GetVolumeId()), requireCapabilities(capabilities...)); err != nil {
			return nil, err
		}
		volume, err := s.usable(request.GetVolumeId())
		if err != nil {
			return nil, err
		}
		response := &csi.ValidateVolumeCapabilitiesResponse{}
		switch refusal := s.config.supports(capabilities...); {
		case refusal != nil:
			response.Message = status.Convert(refusal).Message()
		case len(request.GetParameters()) > 0 && !maps.Equal(request.GetParameters(), volume.parameters):
			response.Message = "the volume was created with other parameters"
		default:
			response.Confirmed = &csi.ValidateVolumeCapabilitiesResponse_Confirmed{
				VolumeCapabilities: capabilities, Parameters: request.GetParameters(),
			}
		}
		return response, nil
	})
}

func (s *mockController) ListVolumes(
	ctx context.Context, request *csi.ListVolumesRequest,
) (*csi.ListVolumesResponse, error) {
	return mockQuery(ctx, s.mockProcess, "ListVolumes", func() (*csi.ListVolumesResponse, error) {
		ids := slices.DeleteFunc(slices.Sorted(maps.Keys(s.volumes)), func(id string) bool { return s.volumes[id].Creating })
		ids, next, err := mockPage(ids, request.GetStartingToken(), request.GetMaxEntries())
		if err != nil {
			return nil, err
		}
		response := &csi.ListVolumesResponse{NextToken: next}
		for _, id := range ids {
			response.Entries = append(response.Entries, &csi.ListVolumesResponse_Entry{
				Volume: s.describe(s.volumes[id]),
				Status: &csi.ListVolumesResponse_VolumeStatus{PublishedNodeIds: s.publishedNodes(id)},
			})
		}
		return response, nil
	})
}

// mockPage cuts one page out of sorted ids.
func mockPage(ids []string, token string, limit int32) (page []string, next string, err error) {
	after, valid := strings.CutPrefix(token, mockTokenPrefix)
	if !valid && after != "" {
		return nil, "", status.Errorf(codes.Aborted, "starting_token %q is not valid", token)
	} else if limit < 0 {
		return nil, "", status.Error(codes.InvalidArgument, "max_entries is negative")
	}
	page = slices.DeleteFunc(ids, func(id string) bool { return id <= after })
	if limit > 0 && len(page) > int(limit) {
		return page[:limit], mockTokenPrefix + page[limit-1], nil
	}
	return page, "", nil
}

// require refuses a call that the driver does not advertise.
func (s *mockController) require(capability csi.ControllerServiceCapability_RPC_Type) error {
	if config := s.settings(); !config.can(capability) {
		return status.Errorf(codes.Unimplemented, "driver %s has no %s", config.name(), capability)
	}
	return nil
}

func (s *mockController) ControllerGetVolume(
	ctx context.Context, request *csi.ControllerGetVolumeRequest,
) (*csi.ControllerGetVolumeResponse, error) {
	return mockQuery(ctx, s.mockProcess, "ControllerGetVolume", func() (*csi.ControllerGetVolumeResponse, error) {
		volume, err := s.usable(request.GetVolumeId())
		if err := cmp.Or(requireField("volume_id", request.GetVolumeId()), err); err != nil {
			return nil, err
		}
		return &csi.ControllerGetVolumeResponse{
			Volume: s.describe(volume),
			Status: &csi.ControllerGetVolumeResponse_VolumeStatus{PublishedNodeIds: s.publishedNodes(volume.ID)},
		}, nil
	})
}

func (s *mockController) publishedNodes(id string) []string {
	if !slices.Contains(s.config.controllerCapabilities(), csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES) {
		return nil
	}
	return s.attachedTo(id)
}

// GetCapacity without a topology answers for the zone that CreateVolume would then use.
func (s *mockController) GetCapacity(
	ctx context.Context, request *csi.GetCapacityRequest,
) (*csi.GetCapacityResponse, error) {
	return mockQuery(ctx, s.mockProcess, "GetCapacity", func() (*csi.GetCapacityResponse, error) {
		requirement := &csi.TopologyRequirement{}
		if topology := request.GetAccessibleTopology(); topology != nil {
			requirement.Requisite = []*csi.Topology{topology}
		}
		// There is no room for a volume that CreateVolume would refuse.
		response := &csi.GetCapacityResponse{}
		if zone, err := s.chooseZone(requirement); err == nil && s.config.supports(request.GetVolumeCapabilities()...) == nil {
			response.AvailableCapacity = s.freeBytes(zone)
		}
		return response, nil
	})
}
