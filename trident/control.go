package trident

import (
	"context"

	"github.com/tine/tine/internal/engine"
	"github.com/tine/tine/query"
)

// Status returns the topology's state, its sources' lag and its workers, as the leader sees them.
func (h *Handle) Status(ctx context.Context) (query.Status, error) {
	return h.engine.Command(ctx, engine.Command{Verb: engine.Status})
}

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
