package remote

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/csisim/csisim/driver"
)

// Run is one world's use of the driver.
type Run struct {
	c *Connection
	// outside calls a function on the real clock, while the world is stopped.
	outside func(func())
	// answered is closed once the latest call has ended. A call that timed out may still be running.
	answered chan struct{}
	// refusal describes the first call that csisim refused to send to the driver.
	refusal     error
	unfinished  map[operation]*retries
	onWallClock bool

	translator
	inventory
}

// Begin starts a run. Pass it World.RunOutsideBubble.
func (c *Connection) Begin(outside func(func())) *Run {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.count++
	r := &Run{c: c, outside: outside, unfinished: map[operation]*retries{},
		inventory: inventory{deleted: map[string]bool{}}, translator: translator{
			prefix:  fmt.Sprintf("%s%d-", c.Prefix, c.count),
			volumes: newIDTable("volume", "vol", c.Allowed), snapshots: newIDTable("snapshot", "snap", c.Allowed),
			worldNames: map[string]string{},
		}}
	c.unclean = append(c.unclean, r)
	return r
}

// Driver forwards every call, or with controllerOnly all but those of the Node service. Its Close cleans up.
func (r *Run) Driver(controllerOnly bool) driver.Driver {
	intercept := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		// The resizer asks the controller's socket for the node's capabilities. The real driver's answer would not fit
		// the fake node plugin.
		if controllerOnly && info.FullMethod == csi.Node_NodeGetCapabilities_FullMethodName {
			return handler(ctx, request)
		}
		return r.forward(info.FullMethod, request.(proto.Message))
	}
	d := driver.Driver{
		Identity:     func(driver.Host) csi.IdentityServer { return services{run: r} },
		Interceptors: []grpc.UnaryServerInterceptor{intercept},
		Close:        r.cleanUp,
	}
	if !controllerOnly {
		d.Node = func(driver.Host) csi.NodeServer { return services{run: r} }
	}
	if r.c.HasController {
		d.Controller = func(driver.Host) csi.ControllerServer { return services{run: r} }
	}
	return d
}

// services implements only the methods that the cluster calls directly when it probes a driver. All other calls are
// forwarded by the interceptor.
type services struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedControllerServer
	csi.UnimplementedNodeServer
	run *Run
}

func (s services) GetPluginInfo(_ context.Context, r *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return as[*csi.GetPluginInfoResponse](s.run.forward(csi.Identity_GetPluginInfo_FullMethodName, r))
}

func (s services) GetPluginCapabilities(
	_ context.Context, r *csi.GetPluginCapabilitiesRequest,
) (*csi.GetPluginCapabilitiesResponse, error) {
	return as[*csi.GetPluginCapabilitiesResponse](s.run.forward(csi.Identity_GetPluginCapabilities_FullMethodName, r))
}

func (s services) ControllerGetCapabilities(
	_ context.Context, r *csi.ControllerGetCapabilitiesRequest,
) (*csi.ControllerGetCapabilitiesResponse, error) {
	return as[*csi.ControllerGetCapabilitiesResponse](s.run.forward(csi.Controller_ControllerGetCapabilities_FullMethodName, r))
}

func (s services) NodeGetCapabilities(
	_ context.Context, r *csi.NodeGetCapabilitiesRequest,
) (*csi.NodeGetCapabilitiesResponse, error) {
	return as[*csi.NodeGetCapabilitiesResponse](s.run.forward(csi.Node_NodeGetCapabilities_FullMethodName, r))
}

func as[Response proto.Message](message proto.Message, err error) (Response, error) {
	response, _ := message.(Response)
	return response, err
}

// forward makes a whole call within one step. Since neither the clock nor any other step moves
// meanwhile, no crash or deadline can leave it running in the driver, to race with a later one.
func (r *Run) forward(method string, request proto.Message) (response proto.Message, err error) {
	r.outside(func() { response, err = r.exchange(method, request) })
	return response, err
}

// exchange forwards a request, translating its names and ids for the driver, and those of the answer back.
func (r *Run) exchange(method string, request proto.Message) (proto.Message, error) {
	if haltReason := r.c.Trouble(); haltReason != nil {
		return nil, status.Error(codes.Unavailable, haltReason.Error())
	}
	r.c.mutex.Lock()
	err := r.admit(method, request)
	if err == nil {
		request = r.outgoing(request)
	}
	r.c.mutex.Unlock()
	if err != nil {
		return nil, err
	}
	response, err := r.sendAndWait(method, request)
	r.c.mutex.Lock()
	defer r.c.mutex.Unlock()
	return r.incoming(response, err)
}

// send makes one call, and halts the connection if the driver does not answer.
func (r *Run) send(method string, request proto.Message) (proto.Message, error) {
	var response proto.Message
	var err error
	answered := make(chan struct{})
	r.answered = answered
	go func() {
		defer close(answered)
		// A late answer is of no use to the run, but tells the clean-up what was made.
		response, err = r.call(method, request, 2*r.c.limit)
	}()
	select {
	case <-answered:
	case <-r.c.ctx.Done():
		return nil, status.Error(codes.Unavailable, r.c.Trouble().Error())
	case <-time.After(r.c.limit):
		reason := fmt.Errorf("the driver at %s did not answer %s within %v of real time. If it is only slow, raise the call timeout (--call-timeout); "+
			"if not, its log or a dump of its stacks will show what it waits for", r.c.Address, path.Base(method), r.c.limit)
		r.c.halt(reason)
		if r.c.Late != nil {
			r.c.Late(path.Base(method))
		}
		return nil, status.Error(codes.DeadlineExceeded, reason.Error())
	}
	if status.Code(err) == codes.Unavailable && r.c.gone() {
		r.c.halt(fmt.Errorf("the driver at %s went away at %s. Its own output should say why", r.c.Address, path.Base(method)))
	}
	return response, err
}

// gone distinguishes a lost connection from a driver that answers Unavailable.
func (c *Connection) gone() bool {
	ctx, cancel := context.WithTimeout(context.Background(), c.limit)
	defer cancel()
	_, err := csi.NewIdentityClient(c.conn).GetPluginInfo(ctx, &csi.GetPluginInfoRequest{})
	return status.Code(err) == codes.Unavailable
}

// call sends a request that has the driver's names and ids, and updates the inventory.
func (r *Run) call(method string, request proto.Message, limit time.Duration) (proto.Message, error) {
	// Every response in the specification is named after its request.
	name := strings.TrimSuffix(string(proto.MessageName(request)), "Request") + "Response"
	kind, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil, err
	}
	response := kind.New().Interface()
	r.c.mutex.Lock()
	trackResponse := r.trackRequest(request)
	r.c.mutex.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	err = r.c.conn.Invoke(ctx, method, request, response)

	r.c.mutex.Lock()
	made := trackResponse(response, err)
	r.c.mutex.Unlock()
	if made != nil && r.c.Made != nil {
		table := r.tableOf(made.resourceType)
		r.c.Made(table.noun, table.aliases[made.id], made.id, made.name)
	}
	return response, err
}
