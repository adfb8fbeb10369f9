package grpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/grpc/linkpb"
)

// Config sets up a [Network].
type Config struct {
	// DialOptions must name the credentials.
	DialOptions []grpc.DialOption
	// Admit returns the status with which to refuse a caller, or nil.
	Admit func(context.Context) error
	// Patience is how long the other end may be silent before a link breaks.
	Patience time.Duration
}

// Network is one process's end of the links. It is safe for concurrent use.
type Network struct {
	cfg Config

	serve     atomic.Pointer[func(context.Context, storm.Link)]
	accepting chan struct{} // Closed by the first Accept.
	accept    sync.Once

	mu    sync.Mutex
	conns map[string]*conn
}

// conn is a connection, with the number of its links.
type conn struct {
	*grpc.ClientConn
	links int
	idle  *time.Timer
}

// linger is how long a connection with no links is kept.
const linger = time.Minute

// New returns a network. It takes links once it is registered with a server.
func New(cfg Config) *Network {
	return &Network{cfg: cfg, accepting: make(chan struct{}), conns: map[string]*conn{}}
}

// Register adds the service tine.link.v1.Links to a gRPC server.
func (n *Network) Register(on grpc.ServiceRegistrar) {
	linkpb.RegisterLinksServer(on, server{network: n})
}

// Accept implements [storm.Network]. Links that come before its first call wait for it.
func (n *Network) Accept(serve func(context.Context, storm.Link)) {
	n.serve.Store(&serve)
	n.accept.Do(func() { close(n.accepting) })
}

type server struct {
	linkpb.UnimplementedLinksServer
	network *Network
}

func (s server) Open(stream grpc.BidiStreamingServer[linkpb.Fragment, linkpb.Fragment]) error {
	n := s.network
	if err := n.cfg.Admit(stream.Context()); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	select {
	case <-n.accepting:
	case <-ctx.Done():
		return nil
	}
	serve := *n.serve.Load()
	if serve == nil {
		return status.Error(codes.Unavailable, "it has stopped")
	}
	// Only a return from here ends a call that waits on the stream.
	l := newLink(ctx, end, stream, n.cfg.Patience)
	go func() {
		defer l.Close()
		serve(ctx, l)
	}()
	<-ctx.Done()
	return nil
}

// Dial implements [storm.Network].
func (n *Network) Dial(ctx context.Context, address string) (storm.Link, error) {
	c, err := n.acquire(address)
	if err != nil {
		return nil, outage(err)
	}
	ctx, end := context.WithCancelCause(ctx)
	stream, err := linkpb.NewLinksClient(c).Open(ctx)
	if err != nil {
		end(nil)
		n.release(address, c)
		return nil, outage(err)
	}
	context.AfterFunc(ctx, func() { n.release(address, c) })
	return newLink(ctx, end, stream, n.cfg.Patience), nil
}

func (n *Network) acquire(address string) (*conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.conns[address]
	// A new connection tries at once and looks the name up again, where one that has failed would wait.
	if c == nil || c.GetState() == connectivity.TransientFailure {
		client, err := grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
			grpc.WithNoProxy(),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: n.cfg.Patience}),
			// This ends a connection that is cut off, so that the next link gets a new one.
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 11 * time.Second, Timeout: n.cfg.Patience}),
		}, n.cfg.DialOptions...)...)
		if err != nil {
			return nil, err
		}
		if c != nil && c.links == 0 {
			c.idle.Reset(0)
		}
		c = &conn{ClientConn: client}
		c.idle = time.AfterFunc(linger, func() { n.expire(address, c) })
		n.conns[address] = c
	}
	c.links++
	return c, nil
}

func (n *Network) release(address string, c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.links--; c.links == 0 && n.conns[address] == c {
		c.idle.Reset(linger)
	} else if c.links == 0 {
		c.idle.Reset(0)
	}
}

func (n *Network) expire(address string, c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.links > 0 {
		return
	}
	if _ = c.Close(); n.conns[address] == c {
		delete(n.conns, address)
	}
}

// Close ends the connections that this process has opened, and their links.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		c.idle.Stop()
		_ = c.Close() // It fails only if it is closed.
	}
	clear(n.conns)
}
