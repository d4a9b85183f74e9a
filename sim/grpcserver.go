package sim

import (
	"context"
	"errors"
	"net"
	"path"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/sim/trace"
)

// Calls are small, and a world's buffers are thrown away with it.
const bufferSize = 4 << 10

// server is a process's gRPC server. Calls go through real gRPC, so that errors and
// messages reach the caller exactly as they would over a socket.
type server struct {
	process *Process
	conn    *grpc.ClientConn
	turn    chan struct{}
	// arriving is the call whose request step is being taken.
	arriving atomic.Pointer[call]
}

// ServeOptions say how a process behaves as a gRPC server.
type ServeOptions struct {
	Interceptors []grpc.UnaryServerInterceptor
	// Turn, if set, is a channel with room for one. The servers that share it handle one call at a time.
	Turn chan struct{}
}

// Serve answers gRPC calls to this process until it dies.
func (p *Process) Serve(register func(grpc.ServiceRegistrar), options ServeOptions) {
	s := &server{process: p, turn: options.Turn}
	listener := bufconn.Listen(bufferSize)
	served := grpc.NewServer(grpc.UnaryInterceptor(s.handle), grpc.ChainUnaryInterceptor(options.Interceptors...),
		// A worker keeps its grown stack from call to call. Calls that overlap get goroutines of their own.
		grpc.NumStreamWorkers(1), grpc.UnknownServiceHandler(s.refuse),
		grpc.ReadBufferSize(0), grpc.WriteBufferSize(bufferSize), grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(1<<20))
	register(served)
	conn, err := grpc.NewClient("passthrough:///bufconn",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(0), grpc.WithDisableRetry(),
		grpc.WithReadBufferSize(0), grpc.WithWriteBufferSize(bufferSize), grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20))
	if err != nil {
		p.Exit(err.Error())
	}
	s.conn = conn
	p.server.Store(s)
	p.Go(func() { _ = served.Serve(listener) })
	context.AfterFunc(p.ctx, func() {
		_ = conn.Close()
		served.Stop()
	})
}

func (s *server) handle(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
	p, arrived := s.process, s.arriving.Swap(nil)
	ctx, cancel := s.handlerContext(ctx, arrived.ctx)
	defer cancel()
	if s.turn != nil {
		if err := s.awaitTurn(ctx); err != nil {
			s.report(arrived, nil, err)
			return nil, err
		}
		defer func() { <-s.turn }()
	}
	defer p.Busy()()
	defer func() {
		if value := recover(); value != nil {
			p.panicked(value)
			<-p.ctx.Done()
			err = errDead
		}
	}()
	response, err = handler(ctx, request)
	err = p.world.hidden.scrubError(err)
	s.report(arrived, response, err)
	return response, err
}

// refuse answers for a service that is not registered. gRPC's own answer would leave no mark in the trace.
func (s *server) refuse(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	err := status.Error(codes.Unimplemented, "unknown service "+path.Base(path.Dir(method)))
	s.report(s.arriving.Swap(nil), nil, err)
	return err
}

func (s *server) report(arrived *call, response any, err error) {
	if s.process.dead.Load() {
		return
	}
	served := trace.Served{Call: arrived.number, Failure: grpcFailure(err)}
	if message, ok := response.(proto.Message); ok && err == nil {
		served.Response = proto.Clone(message)
	}
	s.process.world.post(func(m *mail) { m.served = append(m.served, served) })
}

// awaitTurn drops a call that its caller gives up on first, since it would land after its own retry.
func (s *server) awaitTurn(ctx context.Context) error {
	deadline, limited := ctx.Deadline()
	late := func() bool { return limited && !time.Now().Before(deadline) }
	select {
	case s.turn <- struct{}{}:
		if !late() && ctx.Err() == nil && !s.process.dead.Load() {
			return nil
		}
		<-s.turn
	case <-ctx.Done():
	}
	if late() {
		return status.FromContextError(context.DeadlineExceeded).Err()
	}
	return status.FromContextError(context.Canceled).Err()
}

// handlerContext ends as gRPC's own would, but without the race at a deadline between the
// server's timer and the client's reset, which would make the handler's error vary.
func (s *server) handlerContext(ctx, caller context.Context) (context.Context, context.CancelFunc) {
	deadline, limited := caller.Deadline()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopTimer := func() {}
	if limited {
		ctx, stopTimer = context.WithDeadline(ctx, deadline)
	}
	stopCaller := context.AfterFunc(caller, func() {
		if !limited || time.Now().Before(deadline) {
			cancel()
		}
	})
	stopServer := context.AfterFunc(s.process.ctx, cancel)
	return ctx, func() {
		stopCaller()
		stopServer()
		stopTimer()
		cancel()
	}
}

// Pause makes a step of a point inside a gRPC handler. It gives the fault that was injected
// there, or an error if the process died meanwhile.
func (p *Process) Pause(point string, about trace.Ref) error {
	// While it is parked, the handler waits for a step and not for the clock.
	p.busy.Add(-1)
	defer p.busy.Add(1)
	var injected error
	pause := &waiting{step: trace.Step{Kind: trace.Pause, Verb: point, Object: about}, ticket: newTicket(p.ctx)}
	pause.apply = func(fault *trace.Failure) {
		if fault != nil {
			injected = p.world.hidden.scrubError(grpcFault(fault))
			pause.step.Failure = grpcFailure(injected)
		}
		close(pause.ticket.done)
	}
	if err := p.park(p.ctx, pause); errors.Is(err, errDead) {
		return err
	}
	return injected
}
