package drpc

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

const (
	// MaxRequest is the most bytes in the argument, or all the keys, of a request.
	MaxRequest = 1 << 20

	maxRequests    = 256
	maxSubscribers = 1024
	maxPosts       = 1024
	maxBackups     = 2

	// defaultTimeout applies to a request that sets no timeout, and maxTimeout caps one that does.
	defaultTimeout = 30 * time.Second
	maxTimeout     = 10 * time.Minute
	// clientTimeout is how long a client may take to send a request, or to accept a part of a reply.
	clientTimeout = 10 * time.Second
)

// Server answers for a topology over HTTP and gRPC. It is an [net/http.Handler] for
// the paths under /drpc, /tables, /watch and /inbox, and [Server.Register] adds it to a gRPC server.
type Server struct {
	service                               query.Service
	access                                Access
	requests, subscribers, backups, posts slots
	postBytes, readBytes                  budget
	unsent                                atomic.Int64 // Bytes of gRPC replies that wait for their clients.
}

// NewServer returns a server for the Service of a running topology's handle.
func NewServer(service query.Service, access Access) (*Server, error) {
	if err := access.Check(); err != nil {
		return nil, err
	}
	return newServer(service, access), nil
}

func newServer(service query.Service, access Access) *Server {
	return &Server{
		service:     service,
		access:      access,
		requests:    make(slots, maxRequests),
		subscribers: make(slots, maxSubscribers),
		backups:     make(slots, maxBackups),
		posts:       make(slots, maxPosts),
		postBytes:   newBudget(postBudget, "posts"),
		readBytes:   newBudget(readBudget, "arguments"),
	}
}

// slots is a semaphore with an element for each request in flight.
type slots chan struct{}

// run calls a request's handler in a free slot, or refuses the request at once if there is none. It recovers
// panics, since the service runs user code such as a MarshalJSON.
func (s slots) run(r query.Request, call func() error) (err error) {
	if err := checkSize(r); err != nil {
		return err
	}
	select {
	case s <- struct{}{}:
	default:
		return batch.Errorf(query.ErrBusy, "the server has its limit of %d such requests in hand: try again shortly", cap(s))
	}
	defer func() {
		<-s
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return call()
}

func oversized(limit int64) error {
	return batch.Errorf(batch.ErrTooLarge, "the request is over the limit of %d MiB", limit>>20)
}

func sizeOf(r query.Request) int64 {
	size := len(r.Args) + len(r.Range.Prefix) + len(r.Range.From)
	for _, key := range r.Keys {
		size += len(key)
	}
	return int64(size)
}

func checkSize(r query.Request) error {
	if sizeOf(r) > MaxRequest {
		return oversized(MaxRequest)
	}
	return nil
}

// ask keeps its slot while it sends, so that slow readers hold a bounded number of replies.
func (s *Server) ask(ctx context.Context, r query.Request, send func(query.Answer) error) error {
	timeout := defaultTimeout
	if _, ok := ctx.Deadline(); ok {
		timeout = maxTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.requests.run(r, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		answer, err := s.service.Ask(ctx, r)
		if err != nil {
			return err
		}
		return send(answer)
	})
}

func (s *Server) watch(ctx context.Context, r query.Request, send func(query.Answer) error) error {
	return s.subscribers.run(r, func() error {
		for answer, err := range s.service.Watch(ctx, r) {
			if err != nil {
				return err
			}
			if err := send(answer); err != nil {
				return err
			}
		}
		return nil
	})
}
