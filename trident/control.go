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

// Pause commits the batches that are under way, and reads no more input until [Handle.Resume]. Queries and sinks go
// on. A pause is kept in the store, so it outlasts a restart. See [query.Control] for a topology that is stuck.
func (h *Handle) Pause(ctx context.Context) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.Pause})
}

// Resume reads input again after [Handle.Pause].
func (h *Handle) Resume(ctx context.Context) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.Resume})
}

// Rebalance deals out a cluster's work afresh, and tries at once the workers that are left out. Until the next
// rebalance or build, each worker runs the given number of tasks in a stage, or its own setting if that is zero.
func (h *Handle) Rebalance(ctx context.Context, parallelism int) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.Rebalance, Tasks: parallelism})
}

// Stop ends the topology cleanly, on every worker. To end only this worker of a cluster, use [Handle.Close].
func (h *Handle) Stop(ctx context.Context) (query.Status, error) {
	return h.engine.Leader.Command(ctx, leader.Command{Verb: leader.StopAll})
}
