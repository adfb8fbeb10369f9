package trident_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/etcd"
	"github.com/tine/tine/internal/rpc"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/internal/rpc/grpcnet"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// gate is a proxy to the test's etcd that can be shut.
type gate struct {
	addr  string
	mu    sync.Mutex
	shut  bool
	conns []net.Conn
}

func newGate(t *testing.T, to string) *gate {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	g := &gate{addr: l.Addr().String()}
	t.Cleanup(func() { _ = l.Close(); g.set(true) })
	pipe := func(a, b net.Conn) {
		_, _ = io.Copy(b, a)
		_ = b.Close()
	}
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			g.mu.Lock()
			if g.shut {
				_ = c.Close()
			} else if d, err := net.Dial("tcp", to); err == nil {
				g.conns = append(g.conns, c, d)
				go pipe(c, d)
				go pipe(d, c)
			}
			g.mu.Unlock()
		}
	}()
	return g
}

func (g *gate) set(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut = shut; shut {
		for _, c := range g.conns {
			_ = c.Close()
		}
	}
}

type node struct {
	*trident.Handle
	rpc.Transport
	addr   string
	toEtcd *gate
	onDial atomic.Pointer[func(ctx context.Context, address string) error]
	deaf   atomic.Bool
	delay  atomic.Pointer[chan *clusterpb.Frame]
}

func (n *node) Conn(address string) grpc.ClientConnInterface {
	return nodeConn{n.Transport.Conn(address), n, address}
}

// nodeConn puts a node's faults into its calls.
type nodeConn struct {
	grpc.ClientConnInterface
	node    *node
	address string
}

func (c nodeConn) dial(ctx context.Context) error {
	if f := c.node.onDial.Load(); f != nil {
		return (*f)(ctx, c.address)
	}
	return nil
}

func (c nodeConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if err := c.dial(ctx); err != nil {
		return err
	}
	return c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
}

func (c nodeConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if err := c.dial(ctx); err != nil {
		return nil, err
	}
	if held := c.node.delay.Load(); held != nil {
		return &delayed{ctx: ctx, held: *held}, nil
	}
	return c.ClientConnInterface.NewStream(ctx, desc, method, options...)
}

// delayed is a call whose first frames for stage 3 are held up in the network, and whose others are lost.
type delayed struct {
	grpc.ClientStream
	ctx   context.Context
	held  chan *clusterpb.Frame
	stage atomic.Bool
}

func (d *delayed) SendMsg(m any) error {
	frame, _ := m.(*clusterpb.Frame)
	if strings.HasPrefix(frame.GetComponent(), "stage 3") {
		d.stage.Store(true)
	}
	if d.stage.Load() {
		select {
		case d.held <- frame:
		default:
		}
	}
	return nil
}

func (d *delayed) RecvMsg(any) error {
	<-d.ctx.Done()
	return d.ctx.Err()
}

// members returns those that etcd lists.
func (s *site) members(t *testing.T) []cluster.Member {
	registry, _ := etcd.New(s.etcd.URL(), 10*time.Second, nil)
	views, err := registry.Views(t.Context())
	must(t, err)
	return views["test"].Workers
}

// client returns the way from one node to another's service Worker, with no faults.
func (s *site) client(t *testing.T, from, to *node) clusterpb.WorkerClient {
	members := s.members(t)
	member := members[slices.IndexFunc(members, func(m cluster.Member) bool { return m.Address == to.addr })]
	return clusterpb.NewWorkerClient(rpc.Peers{Transport: from.Transport}.Conn(member))
}

func (s *site) newNode(t *testing.T, build string, patience time.Duration) (*node, trident.Option) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n := &node{addr: l.Addr().String(), toEtcd: newGate(t, s.etcd.Addr())}
	registry, err := etcd.New(n.toEtcd.addr, patience, slog.New(slog.DiscardHandler))
	must(t, err)
	network := grpcnet.New(grpcnet.Config{Patience: patience, DialOptions: []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, Admit: func(context.Context) error {
		if n.deaf.Load() {
			return errors.New("cut off")
		}
		return nil
	}})
	n.Transport = network
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second}))
	network.Register(server)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { server.Stop(); network.Close() })
	return n, trident.WithCluster(trident.Cluster{Registry: registry, Network: rpc.Peers{Transport: n}, Address: n.addr, Build: build, Patience: patience})
}

func (s *site) node(t *testing.T, build string, patience time.Duration, topology *trident.Topology, store state.Store, options ...trident.Option) *node {
	n, option := s.newNode(t, build, patience)
	n.Handle = start(t.Context(), t, topology, store, append(options, option)...)
	return n
}

// headless is a store whose Head fails while it is down.
type headless struct {
	state.Store
	down *atomic.Bool
}

func (s headless) Ledger(name string) state.Ledger {
	return headlessLedger{s.Store.Ledger(name), s.down}
}

type headlessLedger struct {
	state.Ledger
	down *atomic.Bool
}

func (l headlessLedger) Head(ctx context.Context) (state.Head, error) {
	if l.down.Load() {
		return state.Head{}, batch.Errorf(batch.ErrTransient, "connection refused")
	}
	return l.Ledger.Head(ctx)
}

func folded(t *testing.T, s *site) {
	eventually(t, "all is folded", func() bool {
		head, err := s.store.Ledger("test").Head(t.Context())
		return err == nil && head.Fold.Done == head.Commit.TxID
	})
}
