package drpc

import (
	"context"
	"io"
	"net/http"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// Handle adds a path to the HTTP server, under the rules of its [Access]. A path that ends
// in a slash stands for all below it. Of such paths, the read token may only get /metrics.
// Call it before [Ports.Open].
func (p *Ports) Handle(path string, h http.Handler) {
	p.handleGuarded(path, func(out *response, r *http.Request) error {
		out.Header().Del("Content-Type")
		return p.adminSlots.run(query.Request{}, func() error {
			h.ServeHTTP(out.ResponseWriter, r)
			return nil
		})
	})
}

// HandleOpenly is Handle without access checks, for files that reveal nothing about the topology. Its pattern is
// that of an [http.ServeMux].
func (p *Ports) HandleOpenly(pattern string, h http.Handler) { p.paths.Handle(pattern, h) }

func (p *Ports) handleGuarded(path string, serve func(*response, *http.Request) error) {
	p.paths.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { p.access.serve(w, r, path, serve) })
}

// handler serves the control paths and those added by Handle. It passes every other request to queries, without
// the path cleaning that a ServeMux would do.
func (p *Ports) handler(queries http.Handler) http.Handler {
	p.paths.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { probe(w, true) })
	p.paths.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) { probe(w, p.ready()) })
	control(p, http.MethodGet, "/status", Topology.Status)
	control(p, http.MethodGet, "/history", Topology.History)
	control(p, http.MethodPost, "/pause", Topology.Pause)
	control(p, http.MethodPost, "/resume", Topology.Resume)
	maintainOverHTTP(p, "/erase", parseErasure, query.Maintenance.Erase)
	maintainOverHTTP(p, "/redrive", parseRedrive, query.Maintenance.Redrive)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := p.paths.Handler(r); pattern != "" && !isQuery(r.URL.Path) {
			p.paths.ServeHTTP(w, r)
		} else {
			queries.ServeHTTP(w, r)
		}
	})
}

// probe answers a health check. A supervisor sends no token, so the reply reveals nothing else.
func probe(w http.ResponseWriter, ok bool) {
	if ok {
		_, _ = io.WriteString(w, "ok\n") // The client may be gone.
	} else {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}

// admitControl checks a request's method and, unless that only reads, its caller.
func (p *Ports) admitControl(out *response, r *http.Request, method, path string) error {
	switch {
	case r.Method != method:
		out.Header().Set("Allow", method)
		return batch.Errorf(errMethod, "this path takes only %s", method)
	case method == http.MethodGet:
		return nil
	}
	return p.access.checkControl(httpCaller(r, path))
}

func control[T any](p *Ports, method, path string, call func(Topology, context.Context) (T, error)) {
	p.handleGuarded(path, func(out *response, r *http.Request) error {
		if err := p.admitControl(out, r, method, path); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.Context(), defaultTimeout)
		defer cancel()
		return p.adminSlots.run(query.Request{}, func() error {
			t, err := p.awaitControl(ctx)
			if err != nil {
				return err
			}
			result, err := call(t, ctx)
			if err != nil {
				return err
			}
			return send(out, result, out.line)
		})
	})
}
