package query

import "context"

// Control is the lifecycle of a running topology. In a cluster any worker will do. Each
// method returns the status once it has taken effect.
type Control interface {
	Status(ctx context.Context) (Status, error)
	// Pause commits the batches that are under way, and reads no more input until Resume.
	// Queries and sinks go on. It is kept in the store, so it outlasts a restart.
	// It does not wait for batches that are stuck, which the status then lists. It and Resume
	// fail with the diagnosis if the topology is stuck and the store does not take the change.
	Pause(ctx context.Context) (Status, error)
	Resume(ctx context.Context) (Status, error)
	// Rebalance reassigns a cluster's work, and immediately retries the workers that are left out. Each worker
	// runs the given number of tasks in a stage, or its own setting if that is zero.
	Rebalance(ctx context.Context, parallelism int) (Status, error)
	// Stop ends the topology cleanly, on every worker.
	Stop(ctx context.Context) (Status, error)
}
