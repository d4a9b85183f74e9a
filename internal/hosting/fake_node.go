package hosting

import (
	"context"
	"slices"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

// fakeNodePlugin is the node plugin of a driver that has none. Its mounts are only a list.
type fakeNodePlugin struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedNodeServer
	name, node string
	info       func(node string) *csi.NodeGetInfoResponse
	host       driver.Host
	mounts     *mountList
}

// mountList outlives the fake plugin's process, as real mounts do.
type mountList struct {
	mutex  sync.Mutex
	mounts []trace.Effect
}

// drop removes some mounts, and gives the effects of that.
func (l *mountList) drop(which func(trace.Effect) bool) (effects []trace.Effect) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.mounts = slices.DeleteFunc(l.mounts, func(mount trace.Effect) bool {
		if !which(mount) {
			return false
		}
		mount.Op = trace.Unpublished
		effects = append(effects, mount)
		return true
	})
	return effects
}

func (s fakeNodePlugin) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: s.name, VendorVersion: "stand-in"}, nil
}

func (fakeNodePlugin) GetPluginCapabilities(
	context.Context, *csi.GetPluginCapabilitiesRequest,
) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{}, nil
}

func (fakeNodePlugin) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{}, nil
}

func (s fakeNodePlugin) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	if s.info != nil {
		return s.info(s.node), nil
	}
	return &csi.NodeGetInfoResponse{NodeId: s.node}, nil
}

// NodeGetCapabilities advertises expansion, since the controller plugin may ask for a node expansion.
func (fakeNodePlugin) NodeGetCapabilities(
	context.Context, *csi.NodeGetCapabilitiesRequest,
) (*csi.NodeGetCapabilitiesResponse, error) {
	expand := &csi.NodeServiceCapability_Rpc{
		Rpc: &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_EXPAND_VOLUME},
	}
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{{Type: expand}}}, nil
}

// NodeExpandVolume reports no size, since there is no file system to expand.
func (fakeNodePlugin) NodeExpandVolume(
	context.Context, *csi.NodeExpandVolumeRequest,
) (*csi.NodeExpandVolumeResponse, error) {
	return &csi.NodeExpandVolumeResponse{}, nil
}

func (s fakeNodePlugin) NodePublishVolume(
	_ context.Context, r *csi.NodePublishVolumeRequest,
) (*csi.NodePublishVolumeResponse, error) {
	mount := trace.Effect{Driver: s.name, Op: trace.Published, Volume: r.GetVolumeId(), Node: s.node, Path: r.GetTargetPath()}
	s.mounts.mutex.Lock()
	defer s.mounts.mutex.Unlock()
	if !slices.Contains(s.mounts.mounts, mount) {
		s.mounts.mounts = append(s.mounts.mounts, mount)
		s.host.Report(mount)
	}
	return &csi.NodePublishVolumeResponse{}, nil
}

func (s fakeNodePlugin) NodeUnpublishVolume(
	_ context.Context, r *csi.NodeUnpublishVolumeRequest,
) (*csi.NodeUnpublishVolumeResponse, error) {
	for _, effect := range s.mounts.drop(func(mount trace.Effect) bool {
		return mount.Node == s.node && mount.Path == r.GetTargetPath()
	}) {
		s.host.Report(effect)
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}
