package drpc

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

// ServeHTTP answers the paths under /drpc, /tables, /watch and /inbox. To mount it under
// a prefix, use [http.StripPrefix].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.access.serve(w, r, queryRoute(r.URL.Path), s.serveHTTP)
}

// serve checks access, calls next, and sends any error as the response. route names the handler that the request has
// reached, so that no spelling of a path can be admitted as one route and served as another.
func (a Access) serve(w http.ResponseWriter, r *http.Request, route string, next func(*response, *http.Request) error) {
	out := &response{ResponseWriter: w, control: http.NewResponseController(w)}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	if r.ContentLength != 0 {
		_ = out.control.SetReadDeadline(time.Now().Add(clientTimeout)) // A wrapped writer may have no deadlines.
	}
	c := httpCaller(r, route)
	if c.brings(a.ReadToken) {
		w.Header().Set(accessHeader, "read")
	}
	if err := a.admitHTTP(r, c); err != nil {
		out.fail(err)
	} else if err := next(out, r); err != nil {
		out.fail(err)
	}
}

func (s *Server) serveHTTP(out *response, r *http.Request) error {
	if inbox, ok := strings.CutPrefix(r.URL.Path, "/inbox/"); ok {
		return s.appendOverHTTP(out, r, inbox)
	}
	size := int64(len(r.RequestURI)) + min(r.ContentLength, MaxRequest)
	if r.ContentLength < 0 {
		size += MaxRequest
	}
	held, err := s.readBytes.tryReserve(readCost(size))
	if err != nil {
		return err
	}
	defer held.release()
	rt, err := parseRoute(out.ResponseWriter, r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if rt.timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, rt.timeout)
		defer cancel()
	}
	if rt.watch {
		defer out.keepAlive(ctx)()
		return s.watch(ctx, rt.Request, func(a query.Answer) error { return out.answer(a, out.event) })
	}
	return s.ask(ctx, rt.Request, func(a query.Answer) error {
		if rt.oneKey {
			list := bytes.TrimSpace(a.Result)
			a.Result = bytes.TrimSuffix(bytes.TrimPrefix(list, []byte("[")), []byte("]"))
		}
		return out.answer(a, out.line)
	})
}

// response is a JSON reply, or a stream of server-sent events.
type response struct {
	http.ResponseWriter
	control *http.ResponseController

	mu                 sync.Mutex
	started, streaming bool
}

func send[T any](out *response, value T, as func(data []byte) error) error {
	data, err := text.JSON(value)
	if err != nil {
		return err
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	return as(data)
}

// answer sends a reply or an event. The result is JSON already, and is copied as it is: encoding/json would parse it again.
func (out *response) answer(a query.Answer, as func(data []byte) error) error {
	result := a.Result
	if len(result) == 0 || bytes.IndexByte(result, '\n') >= 0 || bytes.IndexByte(result, '\r') >= 0 {
		return send(out, a, as) // That puts it on one line.
	}
	data := make([]byte, 0, len(result)+len(a.Next)+64)
	data = strconv.AppendUint(append(data, `{"txid":`...), uint64(a.TxID), 10)
	data = append(append(data, `,"result":`...), result...)
	if a.Next != "" {
		next, err := text.JSON(a.Next)
		if err != nil {
			return err
		}
		data = append(append(data, `,"next":`...), next...)
	}
	if a.More {
		data = append(data, `,"more":true`...)
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	return as(append(data, '}'))
}

func (out *response) line(data []byte) error { return out.write(append(data, '\n')) }

func (out *response) event(data []byte) error {
	if !out.started {
		out.Header().Set("Content-Type", "text/event-stream")
		out.Header().Set("X-Accel-Buffering", "no")
		out.streaming = true
	}
	return out.write(slices.Concat([]byte("data: "), data, []byte("\n\n"))) // JSON as we write it has no line break.
}

// write sends data in parts, and fails if the client does not accept a part within clientTimeout.
func (out *response) write(data []byte) error {
	out.started = true
	for part := range slices.Chunk(data, 64<<10) {
		_ = out.control.SetWriteDeadline(time.Now().Add(clientTimeout))
		if _, err := out.Write(part); err != nil {
			return err
		}
	}
	if !out.streaming {
		return nil
	}
	defer func() { _ = out.control.SetWriteDeadline(time.Time{}) }() // In HTTP/2 a deadline would end an idle stream.
	err := out.control.Flush()
	if errors.Is(err, http.ErrNotSupported) {
		return errors.New("events cannot be streamed: give the ResponseWriter of your middleware an Unwrap method")
	}
	return err
}

// keepAlive sends comments, so that a proxy leaves a quiet stream open.
func (out *response) keepAlive(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beats sync.WaitGroup
	beats.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(15 * time.Second):
			}
			out.mu.Lock()
			if out.streaming {
				_ = out.write([]byte(":\n\n")) // A failure ends the request's context.
			}
			out.mu.Unlock()
		}
	})
	return func() {
		cancel()
		beats.Wait()
	}
}

func (out *response) fail(err error) {
	f := mappingOf(err)
	body := map[string]string{"error": f.reason, "message": message(err)}
	switch {
	case out.streaming:
		_ = out.write([]byte("event: error\n")) // The client may be gone, here and below.
		_ = send(out, body, out.event)
	case !out.started:
		if f.http == http.StatusUnauthorized {
			out.Header().Set("WWW-Authenticate", "Bearer")
		}
		if f.http == http.StatusTooManyRequests {
			out.Header().Set("Retry-After", "1")
		}
		out.WriteHeader(f.http)
		_ = send(out, body, out.line)
	}
}
