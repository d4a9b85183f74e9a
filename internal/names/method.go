package names

import (
	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
)

// CSIMethods names the methods of the Identity, Controller and Node services.
var CSIMethods = func() (methods []string) {
	for _, service := range []grpc.ServiceDesc{csi.Identity_ServiceDesc, csi.Controller_ServiceDesc, csi.Node_ServiceDesc} {
		for _, method := range service.Methods {
			methods = append(methods, method.MethodName)
		}
	}
	return methods
}()
