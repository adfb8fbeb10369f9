package grpcnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/internal/wait"
)

// Config sets up a [Network].
type Config struct {
	// DialOptions must name the credentials.
	DialOptions []grpc.DialOption
	// Admit returns the status with which to refuse a caller, or nil.
	Admit func(context.Context) error
	// Patience is how long the other end may be silent before its calls fail.
	Patience time.Duration
}

// Network is one process's end of the connections. It is safe for concurrent use.
type Network struct {
	cfg Config
	server

	mu    sync.Mutex
	conns map[string]*conn // The one that gets the new calls to each address.
	open  map[*conn]bool   // Those, and the retired ones that still have calls.
}

// New returns a network. It takes calls once it is registered with a gRPC server.
func New(cfg Config) *Network {
	return &Network{cfg: cfg, server: newServer(cfg), conns: map[string]*conn{}, open: map[*conn]bool{}}
}

const (
	// beats is the number of heartbeats sent within [Config.Patience].
	beats = 5
	// linger is how long a connection with no calls is kept.
	linger = time.Minute
	// connKey is the metadata by which a server tells the calls of one connection.
	connKey = "tine-connection"
)

// conn is a connection. The network's lock guards calls and idleSince.
type conn struct {
	*grpc.ClientConn
	id        string
	address   string
	calls     int
	idleSince time.Time
	silent    atomic.Bool
	refused   atomic.Bool   // Whether the last dial was.
	beating   chan struct{} // Closed once the heartbeat has been opened, or has failed to.
}

// dial notes a refusal, of which gRPC would pass on only the text.
func (c *conn) dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	c.refused.Store(errors.Is(err, syscall.ECONNREFUSED))
	return socket, err
}

// awaitHeartbeat keeps a call from getting ahead of the heartbeat. If this process
// froze in between, the other end would have the call and no way to find that out.
func (c *conn) awaitHeartbeat(ctx context.Context) {
	select {
	case <-c.beating:
	case <-ctx.Done():
	}
}

// Conn implements [rpc.Transport].
func (n *Network) Conn(address string) grpc.ClientConnInterface { return route{n, address} }

// route makes each call on whichever connection its address has at the time.
type route struct {
	network *Network
	address string
}

func (r route) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	c, err := r.network.acquire(r.address)
	if err != nil {
		return err
	}
	defer r.network.release(c)
	c.awaitHeartbeat(ctx)
	return r.network.explain(c, c.Invoke(c.label(ctx), method, request, reply, options...))
}

func (r route) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	c, err := r.network.acquire(r.address)
	if err != nil {
		return nil, err
	}
	c.awaitHeartbeat(ctx)
	release := sync.OnceFunc(func() { r.network.release(c) })
	stream, err := c.NewStream(c.label(ctx), desc, method, append(options, grpc.OnFinish(func(error) { go release() }))...)
	if err != nil {
		release()
		return nil, r.network.explain(c, err)
	}
	return clientStream{stream, r.network, c}, nil
}

type clientStream struct {
	grpc.ClientStream
	network *Network
	conn    *conn
}

func (s clientStream) RecvMsg(m any) error {
	return s.network.explain(s.conn, s.ClientStream.RecvMsg(m))
}

func (c *conn) label(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, connKey, c.id)
}

// explain replaces the error of a call whose connection was closed for its silence, or was refused.
func (n *Network) explain(c *conn, err error) error {
	if err != nil && !errors.Is(err, io.EOF) && c.silent.Load() {
		return status.Errorf(codes.Unavailable, "it has been silent for %s", n.cfg.Patience)
	}
	if c.refused.Load() && status.Code(err) == codes.Unavailable {
		return batch.Mark(cluster.ErrGone, errors.New(status.Convert(err).Message()))
	}
	return err
}

func (n *Network) acquire(address string) (*conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.conns[address]
	// A new connection tries at once and looks the name up again, where one that has failed would wait.
	if c == nil || c.GetState() == connectivity.TransientFailure {
		c = &conn{id: fmt.Sprintf("%016x", rand.Uint64()), address: address, beating: make(chan struct{})}
		client, err := grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
			grpc.WithNoProxy(),
			grpc.WithContextDialer(c.dial),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			// This is for the calls that outlast their connection's heartbeat.
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 11 * time.Second, Timeout: n.cfg.Patience}),
		}, n.cfg.DialOptions...)...)
		if err != nil {
			return nil, err
		}
		c.ClientConn = client
		n.conns[address] = c
		n.open[c] = true
		go n.heartbeat(c)
	}
	c.calls++
	return c, nil
}

func (n *Network) release(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	c.calls--
	c.idleSince = time.Now()
	n.closeIfUnused(c)
}

func (n *Network) closeIfUnused(c *conn) {
	if c.calls == 0 && n.conns[c.address] != c {
		delete(n.open, c)
		_ = c.Close() // It fails only if it is closed.
	}
}

// retire gives a connection no more calls. Those that it has may finish.
func (n *Network) retire(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.conns[c.address] == c {
		delete(n.conns, c.address)
	}
	n.closeIfUnused(c)
}

func (n *Network) idle(c *conn) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return c.calls == 0 && time.Since(c.idleSince) > linger
}

// heartbeat runs for as long as a connection is in use and healthy. If the other end goes silent, it closes the
// connection, which fails all its calls.
func (n *Network) heartbeat(c *conn) {
	defer n.retire(c)
	watchdog := time.AfterFunc(n.cfg.Patience, func() {
		c.silent.Store(true)
		n.retire(c)
		_ = c.Close() // It fails only if it is closed.
	})
	defer watchdog.Stop()
	ctx, cancel := context.WithCancel(c.label(context.Background()))
	defer cancel()
	stream, err := clusterpb.NewLivenessClient(c).Heartbeat(ctx)
	close(c.beating)
	if err != nil {
		return
	}
	go func() {
		for stream.Send(&clusterpb.Empty{}) == nil {
			if wait.Sleep(ctx, n.cfg.Patience/beats) != nil {
				return
			}
		}
	}()
	for !n.idle(c) {
		if _, err := stream.Recv(); err != nil {
			return
		}
		watchdog.Reset(n.cfg.Patience)
	}
}

// Close ends the connections that this process has opened, and their calls.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.open {
		_ = c.Close() // It fails only if it is closed.
	}
	clear(n.conns)
	clear(n.open)
}
