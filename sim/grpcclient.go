package sim

import (
	"context"
	"path"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/sim/trace"
)

// DialOptions say how a process behaves as a gRPC client.
type DialOptions struct {
	// Interceptor runs from the moment the request is sent until the reply is delivered.
	Interceptor grpc.UnaryClientInterceptor
	// OnLoss is called by the first call that finds the peer gone or restarted.
	OnLoss func()
}

type connection struct {
	DialOptions
	process *Process
	peer    string
	// known is the peer's server that this connection first talked to. Its death is a lost connection.
	known atomic.Pointer[server]
}

// call is a gRPC call in flight.
type call struct {
	ctx  context.Context
	step trace.Step
	// number is that of the request step, and zero if the request was never sent.
	number int
	target *server
	fault  error
}

// Dial connects to the process named peer. Each call's request and reply is a step.
func (p *Process) Dial(peer string, options DialOptions) *grpc.ClientConn {
	c := &connection{DialOptions: options, process: p, peer: peer}
	// Generated clients need a ClientConn. This one never connects: its interceptor sends each call over the connection
	// of the peer's current incarnation.
	conn, err := grpc.NewClient("passthrough:///"+peer, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithIdleTimeout(0), grpc.WithUnaryInterceptor(c.intercept))
	if err != nil {
		p.Exit(err.Error())
	}
	context.AfterFunc(p.ctx, func() { _ = conn.Close() })
	return conn
}

// Connect is Dial for a client that needs no ClientConn, which is costly to make.
func (p *Process) Connect(peer string) grpc.ClientConnInterface {
	return &connection{process: p, peer: peer}
}

func (c *connection) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return c.intercept(ctx, method, request, reply, nil, nil, options...)
}

func (*connection) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "streams are not simulated")
}

func (c *connection) intercept(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	p := c.process
	if known := c.known.Load(); known != nil && known.process.dead.Load() && c.OnLoss != nil {
		c.OnLoss()
	}
	// Upstream code often calls with a context that a crash would not end.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()

	message := request.(proto.Message)
	current := &call{ctx: ctx, step: trace.Step{
		Verb: path.Base(method), Object: subjectOf(message), Peer: c.peer, Request: withoutSecretFields(message),
	}}
	sent := &waitingStep{step: current.step, caller: newBlockedCaller(ctx)}
	sent.step.Kind = trace.CSIRequest
	sent.apply = func(fault *trace.Failure) {
		current.number, current.target = sent.step.N, p.serverOf(c.peer)
		switch {
		case fault != nil:
			current.fault = p.world.redactor.redactError(grpcFault(fault))
		case current.target == nil:
			current.fault = status.Error(codes.Unavailable, "connection error: the driver is not listening on its socket")
		default:
			c.known.CompareAndSwap(nil, current.target)
			current.target.arriving.Store(current)
		}
		sent.step.Failure = grpcFailure(current.fault)
		close(sent.caller.done)
	}
	unsent := p.block(ctx, sent)

	invoke := func(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn,
		options ...grpc.CallOption) error {
		err := unsent
		switch {
		case err != nil:
		case current.fault != nil:
			err = current.fault
		default:
			err = current.target.conn.Invoke(ctx, method, request, reply, options...)
			if current.target.process.dead.Load() {
				err = status.Error(codes.Unavailable, "error reading from server: EOF")
			}
		}
		return c.awaitReply(current, reply.(proto.Message), err)
	}
	if c.Interceptor != nil {
		return c.Interceptor(ctx, method, request, reply, conn, invoke, options...)
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// awaitReply blocks on the reply step. If the caller's context ends first, the context's error is recorded as the
// reply.
func (c *connection) awaitReply(current *call, reply proto.Message, err error) error {
	replyStep := func(ctx context.Context, urgent bool) error {
		delivery := &waitingStep{step: current.step, caller: newBlockedCaller(ctx), urgent: urgent}
		delivery.step.Kind, delivery.step.Cause = trace.CSIReply, current.number
		delivery.apply = func(fault *trace.Failure) {
			if fault != nil {
				err = c.process.world.redactor.redactError(grpcFault(fault))
			}
			delivery.step.Failure = grpcFailure(err)
			if err == nil {
				delivery.step.Response = proto.Clone(reply)
			} else {
				proto.Reset(reply)
			}
			close(delivery.caller.done)
		}
		return c.process.block(ctx, delivery)
	}
	deadline, limited := current.ctx.Deadline()
	expired := func() bool { return limited && !time.Now().Before(deadline) }
	if !expired() {
		if interrupted := replyStep(current.ctx, false); interrupted == nil {
			return err
		}
	}
	err = status.FromContextError(context.Canceled).Err()
	if expired() {
		err = status.FromContextError(context.DeadlineExceeded).Err()
	}
	_ = replyStep(context.Background(), true) // It fails only if the process has died.
	return err
}

// Listening reports whether the process named peer is serving gRPC.
func (p *Process) Listening(peer string) bool { return p.serverOf(peer) != nil }

func (p *Process) serverOf(peer string) *server {
	if alive := p.world.alive(peer); alive != nil {
		return alive.server.Load()
	}
	return nil
}
