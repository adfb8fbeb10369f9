package rpc

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/rpc/clusterpb"
)

// Services lists the services that a [Server] may have. A [Transport] passes their calls on to it.
var Services = []*grpc.ServiceDesc{
	&clusterpb.Vetting_ServiceDesc, &clusterpb.Worker_ServiceDesc, &clusterpb.Tables_ServiceDesc, &clusterpb.Leader_ServiceDesc,
}

// Server is one worker's end of the calls. Register its services, and then give it to a [Transport].
type Server struct {
	self    cluster.Member
	unary   map[string]func(ctx context.Context, decode func(any) error) (any, error)
	streams map[string]func(grpc.ServerStream) error
}

// NewServer returns a worker's server, with no services yet.
func NewServer(self cluster.Member) *Server {
	return &Server{
		self:    self,
		unary:   map[string]func(context.Context, func(any) error) (any, error){},
		streams: map[string]func(grpc.ServerStream) error{},
	}
}

// MethodName returns the full name that gRPC gives a method.
func MethodName(service *grpc.ServiceDesc, method string) string {
	return "/" + service.ServiceName + "/" + method
}

// RegisterService implements [grpc.ServiceRegistrar].
func (s *Server) RegisterService(service *grpc.ServiceDesc, impl any) {
	for _, m := range service.Methods {
		s.unary[MethodName(service, m.MethodName)] = func(ctx context.Context, decode func(any) error) (any, error) {
			return m.Handler(impl, ctx, decode, nil)
		}
	}
	for _, m := range service.Streams {
		s.streams[MethodName(service, m.StreamName)] = func(stream grpc.ServerStream) error { return m.Handler(impl, stream) }
	}
}

// Unary handles a call that has one request and one reply.
func (s *Server) Unary(ctx context.Context, method string, decode func(any) error) (any, error) {
	if err := s.checkCallee(ctx); err != nil {
		return nil, toStatus(err)
	}
	reply, err := s.unary[method](ctx, decode)
	return reply, answer(ctx, err)
}

// Stream handles a streaming call.
func (s *Server) Stream(method string, stream grpc.ServerStream) error {
	if err := s.checkCallee(stream.Context()); err != nil {
		return toStatus(err)
	}
	return answer(stream.Context(), s.streams[method](stream))
}

// answer returns a handler's error as a status. If the call itself has ended, the error is only an effect of that,
// and the caller should see this worker as unavailable.
func answer(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return status.Error(codes.Unavailable, "it has ended the call")
	}
	return toStatus(err)
}

func (s *Server) checkCallee(ctx context.Context) error {
	callee := strings.Join(metadata.ValueFromIncomingContext(ctx, calleeKey), "")
	if callee != s.self.ID {
		err := batch.Errorf(cluster.ErrUnreached, "worker %s is out of reach: its address leads to worker %s, "+
			"so it has restarted, or --advertise is wrong", callee, s.self.ID)
		return batch.Mark(cluster.ErrGone, err)
	}
	return nil
}
