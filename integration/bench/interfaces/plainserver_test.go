//go:build unix

package interfaces

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/tine/tine/drpc/drpcpb"
)

// plainServer answers as Tine does, from a map.
type plainServer struct {
	drpcpb.UnimplementedDRPCServer
	input iter.Seq[event]

	mu     sync.RWMutex
	events map[int64]event
}

func servePlain(t testing.TB, in *input) (*plainServer, addresses) {
	s := &plainServer{input: in.events(t), events: map[int64]event{}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /tables/events/{id}", func(w http.ResponseWriter, r *http.Request) {
		respond(w, s.lookUp(r.PathValue("id")))
	})
	routes.HandleFunc("GET /drpc/event/{id}", func(w http.ResponseWriter, r *http.Request) {
		respond(w, []event{s.lookUp(r.PathValue("id"))})
	})
	routes.HandleFunc("GET /watch/tables/events", s.sendEvents)
	web := httptest.NewServer(routes)
	t.Cleanup(web.Close)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	calls := grpc.NewServer()
	drpcpb.RegisterDRPCServer(calls, s)
	go func() { _ = calls.Serve(listener) }() // A client would report a failure.
	t.Cleanup(calls.Stop)
	return s, addresses{web.Listener.Addr().String(), listener.Addr().String()}
}

// follow reads the input into the map, and publishes each batch.
func (s *plainServer) follow(publish func([]change) error) error {
	var changes []change
	for events := range batches(s.input) {
		changes = changes[:0]
		s.mu.Lock()
		for _, e := range events {
			s.events[e.ID] = e
			changes = append(changes, change{e.ID, e})
		}
		s.mu.Unlock()
		if err := publish(changes); err != nil {
			return err
		}
	}
	return nil
}

func (s *plainServer) lookUp(key string) event {
	id, _ := strconv.ParseInt(key, 10, 64) // A wrong number would show in the digest.
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.events[id]
}

func respond[T any](w http.ResponseWriter, result T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply[T]{Result: result}) // The client would report a failure.
}

func (s *plainServer) sendEvents(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	_ = s.follow(func(changes []change) error { // The client would report a failure.
		_, before := fmt.Fprint(w, "data: ")
		err := json.NewEncoder(w).Encode(reply[[]change]{Result: changes})
		_, after := fmt.Fprintln(w)
		return errors.Join(before, err, after, http.NewResponseController(w).Flush())
	})
}

func replyOf[T any](result []T) (*drpcpb.Reply, error) {
	data, err := json.Marshal(result)
	return &drpcpb.Reply{Result: string(data)}, err
}

func (s *plainServer) Get(_ context.Context, r *drpcpb.GetRequest) (*drpcpb.Reply, error) {
	return replyOf([]event{s.lookUp(r.GetKeys()[0])})
}

func (s *plainServer) Call(_ context.Context, r *drpcpb.CallRequest) (*drpcpb.Reply, error) {
	return replyOf([]event{s.lookUp(r.GetArgs())})
}

func (s *plainServer) WatchTable(_ *drpcpb.WatchTableRequest, stream grpc.ServerStreamingServer[drpcpb.Reply]) error {
	return s.follow(func(changes []change) error {
		r, err := replyOf(changes)
		if err != nil {
			return err
		}
		return stream.Send(r)
	})
}
