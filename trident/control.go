package trident

import (
	"context"

	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/query"
)

// Status returns the topology as its leader sees it, with a diagnosis.
func (h *Handle) Status(ctx context.Context) (query.Status, error) {
	return h.engine.Command(ctx, engine.Command{Verb: engine.Status})
}

// History returns the leader's sample of each second, for up to ten minutes, the oldest first.
func (h *Handle) History(ctx context.Context) ([]query.Sample, error) { return h.engine.History(ctx) }

// Metrics returns what this process has done. Package metrics hands it to Prometheus.
func (h *Handle) Metrics() query.Metrics { return h.engine.Metrics() }

// Pause implements [query.Control].
func (h *Handle) Pause(ctx context.Context) (query.Status, error) {
	return h.engine.Command(ctx, engine.Command{Verb: engine.Pause})
}

// Resume implements [query.Control].
func (h *Handle) Resume(ctx context.Context) (query.Status, error) {
	return h.engine.Command(ctx, engine.Command{Verb: engine.Resume})
}

// Rebalance implements [query.Control].
func (h *Handle) Rebalance(ctx context.Context, parallelism int) (query.Status, error) {
	return h.engine.Command(ctx, engine.Command{Verb: engine.Rebalance, Tasks: parallelism})
}

// Stop implements [query.Control]. To end only this worker of a cluster, use [Handle.Close].
func (h *Handle) Stop(ctx context.Context) (query.Status, error) {
	return h.engine.Command(ctx, engine.Command{Verb: engine.StopAll})
}
