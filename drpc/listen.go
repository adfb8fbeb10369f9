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
	// maxConnections keeps clients from using up the file descriptors that the topology needs.
	maxConnections = 2048
	// closeGrace is how long Close lets requests in flight finish.
	closeGrace = 2 * time.Second
)

// Ports is a standalone HTTP server and gRPC server for a topology.
type Ports struct {
	// HTTP and GRPC are the addresses that are bound, or empty.
	HTTP, GRPC string

	access       Access
	paths        http.ServeMux
	adminSlots   slots // Limits the requests to paths.
	topology     Topology
	served       chan struct{} // Closed once topology is set.
	startup      startup
	httpListener net.Listener
	grpcListener net.Listener
	shutdowns    []func(context.Context)
	serving      sync.WaitGroup
}

// Listen binds the addresses that are not empty. Call it before starting the topology, so that a port in use stops
// the program before it has done anything.
func Listen(httpAddress, grpcAddress string, access Access) (p *Ports, err error) {
	if err := access.Check(httpAddress, grpcAddress); err != nil {
		return nil, err
	}
	p = &Ports{access: access, served: make(chan struct{}), adminSlots: make(slots, maxRequests)}
	p.startup.stalled = make(chan struct{})
	if p.httpListener, p.HTTP, err = access.listen(httpAddress); err == nil {
		p.grpcListener, p.GRPC, err = access.listen(grpcAddress)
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
	return netutil.LimitListener(l, maxConnections), l.Addr().String(), nil
}

// Open starts the servers, with any further gRPC services, such as that of a cluster's
// worker. They answer /healthz and /readyz at once. Queries, /status, /history, /pause,
// /resume, /erase and /redrive wait for [Ports.Serve]. Call it once.
func (p *Ports) Open(logger *slog.Logger, services ...func(grpc.ServiceRegistrar)) {
	s := newServer(lazyService{p}, p.access)
	if p.httpListener != nil {
		p.serveHTTP(s, logger)
	}
	if p.grpcListener != nil {
		p.serveGRPC(s, logger, services)
	}
}

func (p *Ports) serveHTTP(s *Server, logger *slog.Logger) {
	server := &http.Server{
		Handler:           p.handler(s),
		ReadHeaderTimeout: clientTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    4 * MaxRequest,                                       // An argument may be percent-encoded.
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelDebug), // Any client can cause these.
	}
	l := p.httpListener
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

// streamWorkers is how many goroutines are kept for gRPC's calls, so that each call need not grow a new stack. A call
// that finds them all busy gets a goroutine of its own.
const streamWorkers = 16

func (p *Ports) serveGRPC(s *Server, logger *slog.Logger, services []func(grpc.ServiceRegistrar)) {
	options := []grpc.ServerOption{
		grpc.InTapHandle(p.access.tap),
		grpc.ForceServerCodecV2(countingCodec{encoding.GetCodecV2(proto.Name), &s.unsent}),
		grpc.NumStreamWorkers(streamWorkers),
		grpc.ConnectionTimeout(clientTimeout),
		grpc.MaxRecvMsgSize(2 * MaxRequest),
		grpc.MaxConcurrentStreams(2 * (maxRequests + maxSubscribers)),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, MaxConnectionIdle: 2 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: clientTimeout}),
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
		if err := server.Serve(p.grpcListener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			logger.Error("the gRPC server has stopped", "cause", err)
		}
	})
	p.shutdowns = append(p.shutdowns, func(ctx context.Context) {
		healthy.Shutdown()
		defer context.AfterFunc(ctx, server.Stop)()
		server.GracefulStop()
	})
}

type readTimerKey struct{}

// tap runs for each gRPC call before its request is read. It refuses callers that are not admitted, except for the
// health check, and cancels a call whose request does not arrive in time.
func (a Access) tap(ctx context.Context, info *tap.Info) (context.Context, error) {
	service, _, _ := strings.Cut(strings.TrimPrefix(info.FullMethodName, "/"), "/")
	if info.FullMethodName == grpc_health_v1.Health_Check_FullMethodName {
		ctx, cancel := context.WithTimeout(ctx, clientTimeout)
		context.AfterFunc(ctx, cancel)
		return ctx, nil
	}
	c := callerOf(metadata.NewIncomingContext(ctx, info.Header))
	c.call = info.FullMethodName // The context does not have it yet.
	if err := a.admit(c); err != nil || service != drpcpb.DRPC_ServiceDesc.ServiceName {
		return ctx, toStatus(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	return context.WithValue(ctx, readTimerKey{}, time.AfterFunc(clientTimeout, cancel)), nil
}

// markRequestRead stops the timer that tap started for a call's request.
func markRequestRead(ctx context.Context) {
	if timer, ok := ctx.Value(readTimerKey{}).(*time.Timer); ok {
		timer.Stop()
	}
}

// Close gives requests in flight a moment to finish, and releases the ports.
func (p *Ports) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	for _, shutdown := range p.shutdowns {
		p.serving.Go(func() { shutdown(ctx) })
	}
	p.serving.Wait()
	for _, l := range []net.Listener{p.httpListener, p.grpcListener} {
		if l != nil {
			_ = l.Close() // A server may have closed it.
		}
	}
}
