package trident

import (
	"context"

	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/query"
)

// Status returns the topology as its leader sees it, with a diagnosis.
func (h *Handle) Status(ctx context.Context) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.Status})
}

// History returns the leader's sample of each second, for up to ten minutes, the oldest first.
func (h *Handle) History(ctx context.Context) ([]query.Sample, error) {
	return h.engine.Leader.History(ctx)
}

// Metrics returns what this process has done. Package metrics hands it to Prometheus.
func (h *Handle) Metrics() query.Metrics { return h.engine.Metrics() }

// Pause implements [query.Control].
func (h *Handle) Pause(ctx context.Context) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.Pause})
}

// Resume implements [query.Control].
func (h *Handle) Resume(ctx context.Context) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.Resume})
}

// Rebalance implements [query.Control].
func (h *Handle) Rebalance(ctx context.Context, parallelism int) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.Rebalance, Tasks: parallelism})
}

// Stop implements [query.Control]. To end only this worker of a cluster, use [Handle.Close].
func (h *Handle) Stop(ctx context.Context) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.StopAll})
}
