package drpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/tap"

	"github.com/tine/tine/drpc/drpcpb"
)

// The addresses that programs listen on unless told otherwise.
const (
	DefaultHTTP = "127.0.0.1:3774"
	DefaultGRPC = "127.0.0.1:3772"
)

const (
	// mostConnections keeps clients from using up the files that the topology needs.
	mostConnections = 2048
	// closeGrace is how long requests in hand get to end.
	closeGrace = 2 * time.Second
)

// Ports is an HTTP and a gRPC server of their own.
type Ports struct {
	// HTTP and GRPC are the addresses that are bound, or empty.
	HTTP, GRPC string

	access    Access
	paths     http.ServeMux
	admins    slots // For the requests to those.
	topology  Topology
	served    chan struct{} // Closed once topology is set.
	startup   startup
	onHTTP    net.Listener
	onGRPC    net.Listener
	shutdowns []func(context.Context)
	serving   sync.WaitGroup
}

// Listen binds the addresses that are not empty. It comes before the start of the
// topology, so that a port that is taken stops a program before it has done anything.
func Listen(httpAddress, grpcAddress string, access Access) (p *Ports, err error) {
	if err := access.Check(httpAddress, grpcAddress); err != nil {
		return nil, err
	}
	p = &Ports{access: access, served: make(chan struct{}), admins: make(slots, mostRequests)}
	p.startup.heldUp = make(chan struct{})
	if p.onHTTP, p.HTTP, err = access.listen(httpAddress); err == nil {
		p.onGRPC, p.GRPC, err = access.listen(grpcAddress)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (a Access) listen(address string) (net.Listener, string, error) {
	if address == "" {
		return nil, "", nil
	}
	resolved, err := a.resolve(address)
	if err != nil {
		return nil, "", err
	}
	l, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, "", fmt.Errorf("cannot serve queries: %w", err)
	}
	return netutil.LimitListener(l, mostConnections), l.Addr().String(), nil
}

// Open starts the servers, with any further gRPC services, such as that of a cluster's
// worker. They answer /healthz and /readyz at once. Queries, /status, /history, /pause
// and /resume wait for [Ports.Serve]. Call it once.
func (p *Ports) Open(logger *slog.Logger, services ...func(grpc.ServiceRegistrar)) {
	s := newServer(awaited{p}, p.access)
	if p.onHTTP != nil {
		p.serveHTTP(s, logger)
	}
	if p.onGRPC != nil {
		p.serveGRPC(s, logger, services)
	}
}

func (p *Ports) serveHTTP(s *Server, logger *slog.Logger) {
	server := &http.Server{
		Handler:           p.handler(s),
		ReadHeaderTimeout: clientPatience,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    4 * MaxRequest,                                       // An argument may be percent-encoded.
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelDebug), // Anyone can cause these.
	}
	l := p.onHTTP
	if p.access.TLS != nil {
		l = tls.NewListener(l, p.access.TLS)
	}
	p.serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the HTTP server has stopped", "cause", err)
		}
	})
	p.shutdowns = append(p.shutdowns, func(ctx context.Context) {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // It ends the requests that are left.
		}
	})
}

func (p *Ports) serveGRPC(s *Server, logger *slog.Logger, services []func(grpc.ServiceRegistrar)) {
	options := []grpc.ServerOption{
		grpc.InTapHandle(p.access.tap),
		grpc.ForceServerCodecV2(countingCodec{encoding.GetCodecV2(proto.Name), &s.unsent}),
		grpc.ConnectionTimeout(clientPatience),
		grpc.MaxRecvMsgSize(2 * MaxRequest),
		grpc.MaxConcurrentStreams(2 * (mostRequests + mostSubscribers)),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, MaxConnectionIdle: 2 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: clientPatience}),
	}
	if p.access.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(p.access.TLS)))
	}
	server := grpc.NewServer(options...)
	healthy := health.NewServer()
	s.Register(server)
	drpcpb.RegisterLifecycleServer(server, lifecycleService{ports: p})
	for _, register := range services {
		register(server)
	}
	healthy.SetServingStatus(drpcpb.DRPC_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, healthy)
	reflection.Register(server)
	p.serving.Go(func() {
		if err := server.Serve(p.onGRPC); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			logger.Error("the gRPC server has stopped", "cause", err)
		}
	})
	p.shutdowns = append(p.shutdowns, func(ctx context.Context) {
		healthy.Shutdown()
		defer context.AfterFunc(ctx, server.Stop)()
		server.GracefulStop()
	})
}

type arrivalKey struct{}

// tap sees each gRPC call before its request is read. It refuses strangers all
// but the health check, and ends a call whose request does not come.
func (a Access) tap(ctx context.Context, info *tap.Info) (context.Context, error) {
	service, _, _ := strings.Cut(strings.TrimPrefix(info.FullMethodName, "/"), "/")
	if info.FullMethodName == grpc_health_v1.Health_Check_FullMethodName {
		ctx, cancel := context.WithTimeout(ctx, clientPatience)
		context.AfterFunc(ctx, cancel)
		return ctx, nil
	}
	if err := a.admitGRPC(metadata.NewIncomingContext(ctx, info.Header)); err != nil || service != drpcpb.DRPC_ServiceDesc.ServiceName {
		return ctx, toStatus(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	return context.WithValue(ctx, arrivalKey{}, time.AfterFunc(clientPatience, cancel)), nil
}

// arrived tells tap that a call's request has been read.
func arrived(ctx context.Context) {
	if timer, ok := ctx.Value(arrivalKey{}).(*time.Timer); ok {
		timer.Stop()
	}
}

// Close gives the requests in hand a moment to end, and releases the ports.
func (p *Ports) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	for _, shutdown := range p.shutdowns {
		p.serving.Go(func() { shutdown(ctx) })
	}
	p.serving.Wait()
	for _, l := range []net.Listener{p.onHTTP, p.onGRPC} {
		if l != nil {
			_ = l.Close() // A server may have closed it.
		}
	}
}
