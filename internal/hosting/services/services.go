// Package services builds the gRPC services of one of a driver's processes, for a simulation or for a real socket.
package services

import (
	"cmp"
	"context"
	"errors"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
)

// Factories are those of a driver.Driver. Host is always driver.Host, which cannot be named here because package
// driver imports this one.
type Factories[Host comparable] struct {
	Identity   func(Host) csi.IdentityServer
	Controller func(Host) csi.ControllerServer
	Node       func(Host) csi.NodeServer
}

// Build calls the factories for a controller plugin, a node plugin, or both in one. A host that is nil is left out.
func (f Factories[Host]) Build(controller, node Host) (register func(grpc.ServiceRegistrar), err error) {
	var none Host
	var controllerServer csi.ControllerServer
	var nodeServer csi.NodeServer
	if controller != none && f.Controller != nil {
		controllerServer = f.Controller(controller)
	}
	if node != none && f.Node != nil {
		nodeServer = f.Node(node)
	}
	identity, ok := controllerServer.(csi.IdentityServer)
	if !ok {
		identity, _ = nodeServer.(csi.IdentityServer)
	}
	if f.Identity != nil {
		identity = f.Identity(cmp.Or(node, controller))
	}
	if identity == nil {
		return nil, errors.New("the driver has no Identity service")
	}
	return func(server grpc.ServiceRegistrar) {
		csi.RegisterIdentityServer(server, identity)
		if controllerServer != nil {
			csi.RegisterControllerServer(server, controllerServer)
		}
		if nodeServer != nil {
			csi.RegisterNodeServer(server, nodeServer)
		} else if controller != none {
			csi.RegisterNodeServer(server, nodeCapabilities[Host]{factory: f.Node, host: controller})
		}
	}, nil
}

// nodeCapabilities is the only part of the Node service that a controller plugin has. The resizer calls it to learn
// whether volumes need to be expanded on their nodes.
type nodeCapabilities[Host any] struct {
	csi.UnimplementedNodeServer
	factory func(Host) csi.NodeServer
	host    Host
}

func (n nodeCapabilities[Host]) NodeGetCapabilities(
	ctx context.Context, request *csi.NodeGetCapabilitiesRequest,
) (*csi.NodeGetCapabilitiesResponse, error) {
	if n.factory == nil {
		return &csi.NodeGetCapabilitiesResponse{}, nil
	}
	return n.factory(n.host).NodeGetCapabilities(ctx, request)
}
