package plane

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// registrar does the job of node-driver-registrar: it serves the kubelet's pluginregistration API for one driver.
type registrar struct {
	driver string
	// endpoint is the driver's socket, and socket is the registrar's own.
	endpoint, socket string
}

// run serves until ctx ends. The real program exits when the kubelet refuses the driver. It is then restarted, waits
// for the driver, and makes its socket anew.
func (r registrar) run(ctx context.Context) error {
	for ctx.Err() == nil {
		if connection, err := net.Dial("unix", r.endpoint); err == nil {
			_ = connection.Close() // Nothing was written.
			if err := r.serveUntilRefused(ctx); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return nil
}

// serveUntilRefused does without the API's generated types, which are in a module that csisim does not depend on.
// Each message is a wrapper type whose value is the message's first field.
func (r registrar) serveUntilRefused(ctx context.Context) error {
	listener, err := listen(r.socket)
	if err != nil {
		return err
	}
	ctx, exit := context.WithCancel(ctx)
	defer exit()
	getInfo := func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
		return r.pluginInfo(), nil
	}
	notify := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var registered wrapperspb.BoolValue
		err := decode(&registered)
		if !registered.GetValue() {
			exit()
		}
		return &wrapperspb.BoolValue{}, err
	}
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "pluginregistration.Registration", Methods: []grpc.MethodDesc{
		{MethodName: "GetInfo", Handler: getInfo}, {MethodName: "NotifyRegistrationStatus", Handler: notify},
	}}, nil)
	context.AfterFunc(ctx, server.Stop)
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// pluginInfo has the fields type, name, endpoint and supported_versions, which are numbered from 1.
func (r registrar) pluginInfo() *wrapperspb.StringValue {
	var rest []byte
	for i, value := range []string{r.driver, r.endpoint, "1.0.0"} {
		rest = protowire.AppendString(protowire.AppendTag(rest, protowire.Number(i+2), protowire.BytesType), value)
	}
	info := wrapperspb.String("CSIPlugin")
	info.ProtoReflect().SetUnknown(rest)
	return info
}
