package engine

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/leader"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/worker"
)

// Network carries the calls between the workers of a cluster. Package rpc implements it.
type Network interface {
	cluster.Peers
	worker.Peers
	leader.Peers
	// Dismiss is [worker.Worker.Dismiss] on another worker.
	Dismiss(context.Context, cluster.Member, batch.Epoch, worker.Dismissal) error
	// Serve has this worker take the calls of the others. nil refuses them.
	Serve(*Parts)
}

// Parts is what other workers may call.
type Parts struct {
	Self   cluster.Member
	Vetter cluster.Vetting
	Worker *worker.Worker
	Tables reads.Tables
	Leader *leader.Client
}
