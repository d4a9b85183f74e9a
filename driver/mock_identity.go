package driver

import (
	"cmp"
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
)

type mockIdentity struct {
	csi.UnimplementedIdentityServer
	mockProcess
}

func (s *mockIdentity) GetPluginInfo(ctx context.Context, _ *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return mockQuery(ctx, s.mockProcess, "GetPluginInfo", func() (*csi.GetPluginInfoResponse, error) {
		return &csi.GetPluginInfoResponse{Name: s.config.name(), VendorVersion: cmp.Or(s.config.VendorVersion, "v1.0.0")}, nil
	})
}

func (s *mockIdentity) GetPluginCapabilities(
	ctx context.Context, _ *csi.GetPluginCapabilitiesRequest,
) (*csi.GetPluginCapabilitiesResponse, error) {
	return mockQuery(ctx, s.mockProcess, "GetPluginCapabilities", func() (*csi.GetPluginCapabilitiesResponse, error) {
		response := &csi.GetPluginCapabilitiesResponse{}
		for _, capability := range s.config.pluginCapabilities() {
			response.Capabilities = append(response.Capabilities, &csi.PluginCapability{
				Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: capability}},
			})
		}
		if s.config.PluginCapabilities == nil && (s.config.can(canExpand) || s.config.expandsOnNode()) {
			expansion := &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_ONLINE}
			if s.config.OfflineExpansion {
				expansion.Type = csi.PluginCapability_VolumeExpansion_OFFLINE
			}
			response.Capabilities = append(response.Capabilities, &csi.PluginCapability{
				Type: &csi.PluginCapability_VolumeExpansion_{VolumeExpansion: expansion},
			})
		}
		return response, nil
	})
}

// Probe leaves "ready" unset, which means ready.
func (s *mockIdentity) Probe(ctx context.Context, _ *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return mockQuery(ctx, s.mockProcess, "Probe", func() (*csi.ProbeResponse, error) {
		return &csi.ProbeResponse{}, nil
	})
}
