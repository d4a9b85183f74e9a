package resizer

import (
	"context"
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-lib-utils/rpc"
	"google.golang.org/grpc"
)

// client is upstream's csi.Client on a connection of the world's. Upstream's own can only dial an address.
type client struct{ conn *grpc.ClientConn }

func (c client) GetDriverName(ctx context.Context) (string, error) {
	return rpc.GetDriverName(ctx, c.conn)
}

func (c client) SupportsPluginControllerService(ctx context.Context) (bool, error) {
	can, err := rpc.GetPluginCapabilities(ctx, c.conn)
	return can[csi.PluginCapability_Service_CONTROLLER_SERVICE], whileAsking("controller", err)
}

func (c client) SupportsControllerResize(ctx context.Context) (bool, error) {
	return c.controllerCan(ctx, csi.ControllerServiceCapability_RPC_EXPAND_VOLUME)
}

func (c client) SupportsControllerModify(ctx context.Context) (bool, error) {
	return c.controllerCan(ctx, csi.ControllerServiceCapability_RPC_MODIFY_VOLUME)
}

func (c client) SupportsControllerSingleNodeMultiWriter(ctx context.Context) (bool, error) {
	return c.controllerCan(ctx, csi.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER)
}

// controllerCan asks the driver each time, as upstream does.
func (c client) controllerCan(ctx context.Context, capability csi.ControllerServiceCapability_RPC_Type) (bool, error) {
	can, err := rpc.GetControllerCapabilities(ctx, c.conn)
	return can[capability], whileAsking("controller", err)
}

// SupportsNodeResize asks the controller plugin, which must then serve the Node service too.
func (c client) SupportsNodeResize(ctx context.Context) (bool, error) {
	response, err := csi.NewNodeClient(c.conn).NodeGetCapabilities(ctx, &csi.NodeGetCapabilitiesRequest{})
	return slices.ContainsFunc(response.GetCapabilities(), func(capability *csi.NodeServiceCapability) bool {
		return capability.GetRpc().GetType() == csi.NodeServiceCapability_RPC_EXPAND_VOLUME
	}), whileAsking("node", err)
}

// whileAsking drops the gRPC status, as upstream does: a failed question is never a final error of the expansion.
func whileAsking(service string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("error getting %s capabilities: %s", service, err.Error())
}

func (c client) Expand(ctx context.Context, volume string, bytes int64, secrets map[string]string, capability *csi.VolumeCapability) (int64, bool, error) {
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
