package grpcnet

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/internal/rpc"
	"github.com/tine/tine/internal/rpc/clusterpb"
)

// server passes calls on to the worker, which starts later than the gRPC server does.
type server struct {
	clusterpb.UnimplementedLivenessServer
	cfg Config

	worker           *atomic.Pointer[rpc.Server]
	started, stopped chan struct{}
	start, stop      func()
	calls            *sync.Map // The connection of each call, by the pointer to the function that ends it.
}

func newServer(cfg Config) server {
	s := server{cfg: cfg, worker: new(atomic.Pointer[rpc.Server]), calls: new(sync.Map)}
	s.started = make(chan struct{})
	s.stopped = make(chan struct{})
	s.start = sync.OnceFunc(func() { close(s.started) })
	s.stop = sync.OnceFunc(func() { close(s.stopped) })
	return s
}

// Serve implements [rpc.Transport]. Calls that come before its first call wait for it.
func (s *server) Serve(worker *rpc.Server) {
	s.worker.Store(worker)
	s.start()
	if worker == nil {
		s.stop()
	}
}

// Register adds the services of tine.cluster.v1 to a gRPC server.
func (s *server) Register(on grpc.ServiceRegistrar) {
	clusterpb.RegisterLivenessServer(on, s)
	for _, service := range rpc.Services {
		relay := *service
		relay.Methods = slices.Clone(service.Methods)
		relay.Streams = slices.Clone(service.Streams)
		for i, m := range relay.Methods {
			relay.Methods[i].Handler = s.unary(rpc.MethodName(service, m.MethodName))
		}
		for i, m := range relay.Streams {
			relay.Streams[i].Handler = s.stream(rpc.MethodName(service, m.StreamName))
		}
		on.RegisterService(&relay, nil)
	}
}

func (s *server) unary(method string) grpc.MethodHandler {
	return func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		ctx, worker, end, err := s.begin(ctx)
		if err != nil {
			return nil, err
		}
		defer end()
		return worker.Unary(ctx, method, decode)
	}
}

func (s *server) stream(method string) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		ctx, worker, end, err := s.begin(stream.Context())
		if err != nil {
			return err
		}
		defer end()
		// A send or a receive that waits for a silent caller ignores ctx. gRPC ends it only when this function returns.
		done := make(chan error, 1)
		go func() { done <- worker.Stream(method, serverStream{stream, ctx}) }()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
		}
		if errors.Is(context.Cause(ctx), errSilent) {
			return errSilent
		}
		return <-done
	}
}

type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s serverStream) Context() context.Context { return s.ctx }

var (
	errStopped = status.Error(codes.Unavailable, "it has stopped")
	errSilent  = status.Error(codes.Unavailable, "this worker has been silent")
)

// begin admits a call. Its context ends if its connection falls silent.
func (s *server) begin(ctx context.Context) (_ context.Context, worker *rpc.Server, end func(), _ error) {
	if err := s.cfg.Admit(ctx); err != nil {
		return nil, nil, nil, err
	}
	select {
	case <-s.started:
		worker = s.worker.Load()
	case <-ctx.Done():
	}
	if worker == nil {
		return nil, nil, nil, errStopped
	}
	ctx, cancel := context.WithCancelCause(ctx)
	s.calls.Store(&cancel, connOf(ctx))
	return ctx, worker, func() {
		s.calls.Delete(&cancel)
		cancel(nil)
	}, nil
}

func connOf(ctx context.Context) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, connKey), "")
}

// Heartbeat echoes each beat. If the caller goes silent, it cancels the calls of that connection. It ends when the
// worker does, so that it does not hold up the gRPC server's shutdown.
func (s *server) Heartbeat(stream grpc.BidiStreamingServer[clusterpb.Empty, clusterpb.Empty]) error {
	if err := s.cfg.Admit(stream.Context()); err != nil {
		return err
	}
	select {
	case <-s.started: // Until then it is silent, so that the calls which wait for it fail in time.
	case <-stream.Context().Done():
		return errStopped
	}
	silence := time.NewTimer(s.cfg.Patience)
	defer silence.Stop()
	broken := make(chan error, 1)
	go func() {
		for {
			beat, err := stream.Recv()
			if err == nil {
				err = stream.Send(beat)
			}
			if err != nil {
				broken <- err
				return
			}
			silence.Reset(s.cfg.Patience)
		}
	}()
	select {
	case err := <-broken:
		return err
	case <-s.stopped:
		return errStopped
	case <-silence.C:
	}
	for cancel, conn := range s.calls.Range {
		if conn == connOf(stream.Context()) {
			(*cancel.(*context.CancelCauseFunc))(errSilent)
		}
	}
	return errSilent
}
