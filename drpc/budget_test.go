package drpc_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/internal/bubbletest"
	"github.com/tine/tine/ops"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// holding is a service that keeps each request until it is let go.
type holding struct {
	query.Service
	held  chan struct{}
	letGo chan struct{}
}

func (h holding) hold() error {
	h.held <- struct{}{}
	<-h.letGo
	return nil
}

func (h holding) Append(context.Context, query.Post) (query.Posted, error) {
	return query.Posted{}, h.hold()
}

func (h holding) Ask(context.Context, query.Request) (query.Answer, error) {
	return query.Answer{Result: []byte("1")}, h.hold()
}

// direct calls a server's gRPC handlers with no network between.
type direct struct{ drpcpb.DRPCServer }

func (d *direct) RegisterService(_ *grpc.ServiceDesc, handlers any) {
	d.DRPCServer = handlers.(drpcpb.DRPCServer)
}

func TestRequestsHoldNoMoreThanTheirBudget(t *testing.T) {
	type sender func(context.Context, *drpc.Server) error
	overHTTP := func(path, body, encoding string) sender {
		return func(ctx context.Context, s *drpc.Server) error {
			r := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://127.0.0.1"+path, strings.NewReader(body))
			w := httptest.NewRecorder()
			r.Header.Set("Content-Encoding", encoding)
			s.ServeHTTP(w, r)
			if w.Code != http.StatusOK {
				return errors.New(w.Body.String())
			}
			return nil
		}
	}
	overGRPC := func(call func(context.Context, drpcpb.DRPCServer) error) sender {
		return func(ctx context.Context, s *drpc.Server) error {
			var d direct
			s.Register(&d)
			return call(ctx, d.DRPCServer)
		}
	}
	mebibyte := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct {
		send sender
		fit  int
	}{
		"large gzip": {overHTTP("/inbox/in", packed(t, strings.Repeat(mebibyte, 16)), "gzip"), 3},
		"small gzip": {overHTTP("/inbox/in", packed(t, "x"), "gzip"), 40},
		"plain":      {overHTTP("/inbox/in", mebibyte, ""), 32},
		"argument":   {overHTTP("/drpc/q", mebibyte[100:], ""), 32},
		"gRPC post": {overGRPC(func(ctx context.Context, s drpcpb.DRPCServer) error {
			return failure(s.Append(ctx, &drpcpb.AppendRequest{Body: []byte(mebibyte)}))
		}), 32},
		"gRPC argument": {overGRPC(func(ctx context.Context, s drpcpb.DRPCServer) error {
			return failure(s.Call(ctx, &drpcpb.CallRequest{Args: mebibyte}))
		}), 32},
	} {
		t.Run(name, func(t *testing.T) {
			bubbletest.Run(t, func(t *testing.T) {
				service := holding{held: make(chan struct{}, 41), letGo: make(chan struct{})}
				server, err := drpc.NewServer(service, drpc.Access{Insecure: true})
				must(t, err)
				answers := make(chan error)
				for range 40 {
					go func() { answers <- c.send(t.Context(), server) }()
				}
				for range 40 - c.fit {
					failsWith(t, <-answers, nil, "in hand: try again shortly")
				}
				synctest.Wait()
				equal(t, len(service.held), c.fit)
				close(service.letGo)
				for range c.fit {
					must(t, <-answers)
				}
				must(t, c.send(t.Context(), server))
			})
		})
	}
}

// padded is far larger when it is stored than as JSON.
type padded struct{ Padding string }

var onDecode func()

func (p *padded) UnmarshalJSON([]byte) error {
	onDecode()
	p.Padding = strings.Repeat("x", 100<<10)
	return nil
}

func TestPostHoldsOnlyTheEventsOfOneWrite(t *testing.T) {
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	topology := trident.New("test")
	trident.PersistentAggregate(trident.GroupAll(trident.NewInbox[padded](topology, "in").Events()), "count", ops.Count[padded]())
	handle := tridenttest.Start(t, topology).Handle()
	const events = 500
	before := liveHeap()
	grown := int64(0)
	decoded := 0
	onDecode = func() {
		decoded++
		if decoded == events {
			grown = liveHeap() - before
		}
	}
	posted, err := handle.Service().Append(t.Context(), query.Post{Inbox: "in", ID: "k", Body: []byte(strings.Repeat("1 ", events))})
	must(t, err)
	equal(t, posted.Added, events)
	if grown > 10<<20 {
		t.Errorf("at the last of 50 MB of events the heap had grown by %d bytes", grown)
	}
}
