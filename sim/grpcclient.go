package sim

import (
	"context"
	"path"
	"sync/atomic"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/csisim/csisim/sim/trace"
)

// DialOptions say how a process behaves as a gRPC client.
type DialOptions struct {
	// Interceptor runs from the moment the request is sent until the reply is heard.
	Interceptor grpc.UnaryClientInterceptor
	// OnLoss is called by the first call that finds the peer gone or restarted.
	OnLoss func()
}

type connection struct {
	DialOptions
	process *Process
	peer    string
	// known is the peer's server that this connection has talked to.
	known atomic.Pointer[server]
}

// call is one gRPC call on its way.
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
	// Generated clients need a ClientConn. This one never connects: calls leave through
	// its interceptor, onto the connection of whichever life of the peer is listening.
	conn, err := grpc.NewClient("passthrough:///"+peer, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithIdleTimeout(0), grpc.WithUnaryInterceptor(c.intercept))
	if err != nil {
		p.Exit(err.Error())
	}
	context.AfterFunc(p.ctx, func() { _ = conn.Close() })
	return conn
}

func (c *connection) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption) error {
	p := c.process
	if known := c.known.Load(); known != nil && known.process.dead.Load() && c.OnLoss != nil {
		c.OnLoss()
	}
	// Upstream code often calls with a context that a crash would not end.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()

	message := request.(proto.Message)
	current := &call{ctx: ctx, step: trace.Step{Verb: path.Base(method), Object: subjectOf(message), Peer: c.peer, Request: withoutSecretFields(message)}}
	sent := &waiting{step: current.step, ticket: newTicket(ctx)}
	sent.step.Kind = trace.CSIRequest
	sent.apply = func(fault *trace.Failure) {
		current.number, current.target = sent.step.N, p.serverOf(c.peer)
		switch {
		case fault != nil:
			current.fault = p.world.hidden.scrubError(grpcFault(fault))
		case current.target == nil:
			current.fault = status.Error(codes.Unavailable, "connection error: the driver is not listening on its socket")
		default:
			c.known.CompareAndSwap(nil, current.target)
			current.target.arriving.Store(current)
		}
		sent.step.Failure = grpcFailure(current.fault)
		close(sent.ticket.done)
	}
	unsent := p.park(ctx, sent)

	invoke := func(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, options ...grpc.CallOption) error {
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
		return c.hear(current, reply.(proto.Message), err)
	}
	if c.Interceptor != nil {
		return c.Interceptor(ctx, method, request, reply, conn, invoke, options...)
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

// hear parks on the reply step. If the caller's context ends first, that is the reply.
func (c *connection) hear(current *call, reply proto.Message, err error) error {
	replyStep := func(ctx context.Context, urgent bool) error {
		heard := &waiting{step: current.step, ticket: newTicket(ctx), urgent: urgent}
		heard.step.Kind, heard.step.Cause = trace.CSIReply, current.number
		heard.apply = func(fault *trace.Failure) {
			if fault != nil {
				err = c.process.world.hidden.scrubError(grpcFault(fault))
			}
			heard.step.Failure = grpcFailure(err)
			if err == nil {
				heard.step.Response = proto.Clone(reply)
			} else {
				proto.Reset(reply)
			}
			close(heard.ticket.done)
		}
		return c.process.park(ctx, heard)
	}
	deadline, limited := current.ctx.Deadline()
	expired := func() bool { return limited && !time.Now().Before(deadline) }
	if !expired() && replyStep(current.ctx, false) == nil {
		return err
	}
	err = status.FromContextError(context.Canceled).Err()
	if expired() {
		err = status.FromContextError(context.DeadlineExceeded).Err()
	}
	_ = replyStep(context.Background(), true)
	return err
}

// subjectOf names what a request is about, so that a script can pick it.
func subjectOf(request proto.Message) trace.Ref {
	switch request := request.(type) {
	case *csi.CreateSnapshotRequest:
		return trace.Ref{Kind: "snapshot", Name: request.GetName()}
	case interface{ GetSnapshotId() string }:
		return trace.Ref{Kind: "snapshot", Name: request.GetSnapshotId()}
	case interface{ GetVolumeId() string }:
		return trace.Ref{Kind: "volume", Name: request.GetVolumeId()}
	case interface{ GetName() string }:
		return trace.Ref{Kind: "volume", Name: request.GetName()}
	}
	return trace.Ref{}
}

// withoutSecretFields copies a request for the trace.
func withoutSecretFields(request proto.Message) proto.Message {
	request = proto.Clone(request)
	message := request.ProtoReflect()
	if field := message.Descriptor().Fields().ByName("secrets"); field != nil && field.IsMap() && message.Has(field) {
		secrets := message.Mutable(field).Map()
		secrets.Range(func(key protoreflect.MapKey, _ protoreflect.Value) bool {
			secrets.Set(key, protoreflect.ValueOfString(stripped))
			return true
		})
	}
	return request
}

// Listening reports whether the process named peer is serving gRPC.
func (p *Process) Listening(peer string) bool { return p.serverOf(peer) != nil }

func (p *Process) serverOf(peer string) *server {
	if alive := p.world.alive(peer); alive != nil {
		return alive.server.Load()
	}
	return nil
}
