package resizer

import (
	"context"
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	"google.golang.org/grpc"
)

// Upstream:
//   - external-resizer/pkg/csi/client.go: New, SupportsNodeResize, Expand, Modify
//
// Differs on purpose: upstream's client can only dial an address, so this one implements the same interface on a
// connection of the simulator's.

// client implements upstream's csi.Client.
type client struct{ conn *grpc.ClientConn }

func (c client) GetDriverName(ctx context.Context) (string, error) {
	return rpc.GetDriverName(ctx, c.conn)
}

func (c client) SupportsPluginControllerService(ctx context.Context) (bool, error) {
	supports, err := rpc.GetPluginCapabilities(ctx, c.conn)
	return supports[csi.PluginCapability_Service_CONTROLLER_SERVICE], capabilityError("controller", err)
}

func (c client) SupportsControllerResize(ctx context.Context) (bool, error) {
	return c.controllerSupports(ctx, csi.ControllerServiceCapability_RPC_EXPAND_VOLUME)
}

func (c client) SupportsControllerModify(ctx context.Context) (bool, error) {
	return c.controllerSupports(ctx, csi.ControllerServiceCapability_RPC_MODIFY_VOLUME)
}

func (c client) SupportsControllerSingleNodeMultiWriter(ctx context.Context) (bool, error) {
	return c.controllerSupports(ctx, csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER)
}

// controllerSupports asks the driver each time, as upstream does.
func (c client) controllerSupports(ctx context.Context, capability csi.ControllerServiceCapability_RPC_Type) (bool, error) {
	supports, err := rpc.GetControllerCapabilities(ctx, c.conn)
	return supports[capability], capabilityError("controller", err)
}

// SupportsNodeResize asks the controller plugin, which must then serve the Node service too.
func (c client) SupportsNodeResize(ctx context.Context) (bool, error) {
	response, err := csi.NewNodeClient(c.conn).NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	return slices.ContainsFunc(response.GetCapabilities(), func(capability *csi.NodeServiceCapability) bool {
		return capability.GetRpc().GetType() == csi.NodeServiceCapability_RPC_EXPAND_VOLUME
	}), capabilityError("node", err)
}

// capabilityError drops the gRPC status, as upstream does, so that a failed capability query never counts as a final
// error of the expansion.
func capabilityError(service string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("error getting %s capabilities: %s", service, err.Error())
}

func (c client) Expand(
	ctx context.Context, volume string, bytes int64, secrets map[string]string, capability *csi.VolumeCapability,
) (int64, bool, error) {
	response, err := csi.NewControllerClient(c.conn).ControllerExpandVolume(ctx, &csi.ControllerExpandVolumeRequest{
		VolumeId: volume, CapacityRange: &csi.CapacityRange{RequiredBytes: bytes}, Secrets: secrets, VolumeCapability: capability,
	})
	return response.GetCapacityBytes(), response.GetNodeExpansionRequired(), err
}

func (c client) Modify(ctx context.Context, volume string, secrets, parameters map[string]string) error {
	_, err := csi.NewControllerClient(c.conn).ControllerModifyVolume(ctx, &csi.ControllerModifyVolumeRequest{
		VolumeId: volume, Secrets: secrets, MutableParameters: parameters,
	})
	return err
}

func (c client) CloseConnection() { _ = c.conn.Close() }
