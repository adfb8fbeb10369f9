package grpcnet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/programtest"
	"github.com/tine/tine/internal/rpc"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/internal/rpc/grpcnet"
	"github.com/tine/tine/internal/rpc/rpctest"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

var must = programtest.Must

// soon is far longer than anything here should take, and shorter than gRPC's own pings.
const soon = 8 * time.Second

func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(soon):
		t.Fatalf("still waiting for %s", what)
		panic("unreachable")
	}
}

func inBackground(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}

// TestMain fails the run if a goroutine of this package or of gRPC, and so a connection, outlives the tests.
func TestMain(m *testing.M) {
	code := m.Run()
	deadline := time.Now().Add(soon)
	buffer := make([]byte, 1<<20)
	for range time.Tick(time.Millisecond) {
		stacks := string(buffer[:runtime.Stack(buffer, true)])
		if !strings.Contains(stacks, "google.golang.org/grpc") && !strings.Contains(stacks, "grpcnet.") {
			os.Exit(code)
		}
		if time.Now().After(deadline) {
			fmt.Println("goroutines have leaked:\n" + stacks)
			os.Exit(1)
		}
	}
}

var kinds = []error{batch.ErrFenced, batch.ErrLostInput, state.ErrOvertaken, query.ErrFull, operator.ErrOverBudget}

// callee is a worker whose handlers say when they begin and end.
type callee struct {
	clusterpb.UnimplementedWorkerServer
	began, ended chan struct{}
}

func (c callee) track() func() {
	c.began <- struct{}{}
	return func() { c.ended <- struct{}{} }
}

// Dismiss fails with the cause that it is given. With none, it waits for the end of the call.
func (c callee) Dismiss(ctx context.Context, request *clusterpb.DismissRequest) (*clusterpb.Empty, error) {
	defer c.track()()
	if cause := request.GetCause(); cause != nil {
		return nil, batch.Errorf(kinds[cause.GetKinds()[0]], "%s", cause.GetText())
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

// Send only receives, and does not watch its context.
func (c callee) Send(stream grpc.BidiStreamingServer[clusterpb.Frame, clusterpb.Empty]) error {
	defer c.track()()
	_, err := stream.Recv()
	return err
}

// Join only sends, and does not watch its context. Each message is over gRPC's default limit.
func (c callee) Join(stream grpc.BidiStreamingServer[clusterpb.JoinRequest, clusterpb.JoinResponse]) error {
	defer c.track()()
	large := &clusterpb.JoinResponse_Activity{Activity: &clusterpb.Encoded{Cbor: make([]byte, 5<<20)}}
	for {
		if err := stream.Send(&clusterpb.JoinResponse{Kind: large}); err != nil {
			return err
		}
	}
}

// pair is a caller and a callee, with a proxy between them.
type pair struct {
	callee
	member       cluster.Member
	peers        rpc.Peers
	ours, theirs *grpcnet.Network
	server       *grpc.Server
	stalled      atomic.Bool // The proxy drops all bytes, and closes nothing.
	dialled      atomic.Int32
}

func newPair(t *testing.T, patience time.Duration) *pair {
	p := &pair{callee: callee{began: make(chan struct{}, 20), ended: make(chan struct{}, 20)}}
	var address string
	p.theirs, p.server, address = rpctest.Listen(t, patience)
	p.ours, _, _ = rpctest.Listen(t, patience)
	p.peers = rpc.Peers{Transport: p.ours}
	p.member = cluster.Member{ID: "b", Address: p.proxy(t, address)}
	s := rpc.NewServer(p.member)
	clusterpb.RegisterWorkerServer(s, p.callee)
	p.theirs.Serve(s)
	return p
}

func (p *pair) proxy(t *testing.T, to string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			p.dialled.Add(1)
			if out, err := net.Dial("tcp", to); err == nil {
				go p.forward(t.Context(), in, out)
				go p.forward(t.Context(), out, in)
			}
		}
	}()
	return listener.Addr().String()
}

func (p *pair) forward(ctx context.Context, from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if p.stalled.Load() {
			<-ctx.Done()
			return
		}
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (p *pair) dismiss(ctx context.Context, m cluster.Member, cause error) error {
	var request clusterpb.DismissRequest
	for i, kind := range kinds {
		if errors.Is(cause, kind) {
			request.Cause = &clusterpb.Error{Text: []byte(cause.Error()), Kinds: []uint32{uint32(i)}}
		}
	}
	_, err := clusterpb.NewWorkerClient(p.peers.Conn(m)).Dismiss(ctx, &request)
	return err
}

// openSend returns how a call of Send ends.
func (p *pair) openSend(t *testing.T) <-chan error {
	stream, err := clusterpb.NewWorkerClient(p.peers.Conn(p.member)).Send(t.Context())
	must(t, err)
	await(t, "the stream to begin", p.began)
	return inBackground(func() error { return stream.RecvMsg(&clusterpb.Empty{}) })
}

func TestSilenceFailsCallsAtBothEnds(t *testing.T) {
	t.Parallel()
	p := newPair(t, 600*time.Millisecond)
	unary := inBackground(func() error { return p.dismiss(t.Context(), p.member, nil) })
	await(t, "the call to begin", p.began)
	stream := p.openSend(t)
	_, err := clusterpb.NewWorkerClient(p.peers.Conn(p.member)).Join(t.Context()) // Nobody receives, so its handler blocks in a send.
	must(t, err)
	await(t, "the stream to begin", p.began)

	p.stalled.Store(true)
	for _, call := range []<-chan error{unary, stream} {
		if err := await(t, "a call to fail", call); !errors.Is(err, cluster.ErrUnreached) || !strings.Contains(err.Error(), "silent") {
			t.Errorf("got %v, want a worker that is out of reach for its silence", err)
		}
	}
	for range 3 {
		await(t, "a handler to end", p.ended)
	}

	p.stalled.Store(false)
	if err := p.dismiss(t.Context(), p.member, query.ErrFull); !errors.Is(err, query.ErrFull) {
		t.Errorf("once the network has healed, a call got %v", err)
	}
}

func TestAQuietCallOutlastsThePatience(t *testing.T) {
	t.Parallel()
	p := newPair(t, 600*time.Millisecond)
	ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, io.ErrNoProgress)
	defer cancel()
	if err := p.dismiss(ctx, p.member, nil); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v, want the cause of the caller's own deadline", err)
	}
}

func TestErrorsKeepTheirKindsAndCallsShareAConnection(t *testing.T) {
	p := newPair(t, time.Minute)
	for _, kind := range kinds {
		// The text is not UTF-8, and is too long for a header.
		err := p.dismiss(t.Context(), p.member, batch.Errorf(kind, "bad \xff%s", strings.Repeat("x", 1<<20)))
		for _, other := range append(kinds, cluster.ErrUnreached) {
			if errors.Is(err, other) != errors.Is(kind, other) || !strings.HasPrefix(err.Error(), "bad \xffx") {
				t.Errorf("an error of the kind %q came back as %.40q, and is %q: %t", kind, err, other, errors.Is(err, other))
			}
		}
	}
	if n := p.dialled.Load(); n != 1 {
		t.Errorf("the calls took %d connections", n)
	}
}

func TestACallForAnotherWorkerIsRefused(t *testing.T) {
	p := newPair(t, time.Minute)
	gone := cluster.Member{ID: "a", Address: p.member.Address}
	stream, err := clusterpb.NewWorkerClient(p.peers.Conn(gone)).Join(t.Context())
	must(t, err)
	_, err = stream.Recv()
	for _, err := range []error{err, p.dismiss(t.Context(), gone, query.ErrFull)} {
		if !errors.Is(err, cluster.ErrUnreached) || !strings.Contains(err.Error(), "leads to worker b") || len(p.began) > 0 {
			t.Errorf("got %v, after %d handlers had run", err, len(p.began))
		}
	}
}

func TestAReplyMayBeOverTheDefaultLimit(t *testing.T) {
	p := newPair(t, time.Minute)
	stream, err := clusterpb.NewWorkerClient(p.peers.Conn(p.member)).Join(t.Context())
	must(t, err)
	_, err = stream.Recv()
	must(t, err)
}

func TestAStoppedWorkerRefusesCallsAndLetsItsServerStop(t *testing.T) {
	p := newPair(t, time.Minute)
	_ = p.dismiss(t.Context(), p.member, query.ErrFull) // That starts a heartbeat.
	p.theirs.Serve(nil)
	if err := p.dismiss(t.Context(), p.member, query.ErrFull); !errors.Is(err, cluster.ErrUnreached) {
		t.Errorf("a stopped worker answered %v", err)
	}
	stopped := inBackground(func() error {
		p.server.GracefulStop()
		return nil
	})
	must(t, await(t, "the server to stop", stopped))
}

func TestCloseEndsCallsThatHaveOutlastedTheirHeartbeat(t *testing.T) {
	p := newPair(t, time.Minute)
	stream := p.openSend(t)
	p.theirs.Serve(nil)
	for p.dialled.Load() == 1 { // Until the first connection gets no more calls.
		_ = p.dismiss(t.Context(), p.member, query.ErrFull)
	}
	p.ours.Close()
	if err := await(t, "the call to fail", stream); !errors.Is(err, cluster.ErrUnreached) {
		t.Errorf("got %v", err)
	}
}

func TestACallToAWorkerThatNeverStartsFails(t *testing.T) {
	t.Parallel()
	p := newPair(t, 600*time.Millisecond)
	_, _, address := rpctest.Listen(t, 600*time.Millisecond)
	call := inBackground(func() error { return p.dismiss(t.Context(), cluster.Member{ID: "c", Address: address}, query.ErrFull) })
	if err := await(t, "the call to fail", call); !errors.Is(err, cluster.ErrUnreached) {
		t.Errorf("got %v", err)
	}
}
