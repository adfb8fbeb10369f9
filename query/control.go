package query

import (
	"context"
	"time"

	"github.com/tine/tine/batch"
)

// Control is the lifecycle of a running topology. In a cluster any worker will do. Each
// method returns the status once it has taken effect.
type Control interface {
	Status(ctx context.Context) (Status, error)
	// Pause commits the batches that are under way, and reads no more input until Resume.
	// Queries and sinks go on. It is kept in the store, so it outlasts a restart.
	Pause(ctx context.Context) (Status, error)
	Resume(ctx context.Context) (Status, error)
	// Rebalance deals out a cluster's work afresh, and tries at once the workers that are
	// left out. Each runs the given number of tasks in a stage, or for zero its own number.
	Rebalance(ctx context.Context, parallelism int) (Status, error)
	// Stop ends the topology cleanly, on every worker.
	Stop(ctx context.Context) (Status, error)
}

// Status is a topology as its leader sees it.
type Status struct {
	Topology string     `json:"topology"`
	State    State      `json:"state"`
	TxID     batch.TxID `json:"txid"`
	// Trouble is the failure that is being retried, if any.
	Trouble string         `json:"trouble,omitempty"`
	Sources []SourceStatus `json:"sources"`
	Clocks  []ClockStatus  `json:"clocks,omitempty"`
	// Workers has the leader first.
	Workers []WorkerStatus `json:"workers"`
}

// State says what a topology is doing.
type State string

// The states.
const (
	Running    State = "running"
	Recovering State = "recovering"
	Paused     State = "paused"
	Stopped    State = "stopped"
)

// SourceStatus estimates what a source has yet to read, as far as it can tell.
type SourceStatus struct {
	Name    string `json:"name"`
	Bytes   int64  `json:"bytes_behind"`
	Records int64  `json:"records_behind"`
}

// ClockStatus is the event time of the step that keeps a table.
type ClockStatus struct {
	Table string `json:"table"`
	// Watermark is zero until it has first moved.
	Watermark time.Time `json:"watermark,omitzero"`
	// Late counts the records that ever came too late.
	Late int64 `json:"late"`
}

// WorkerStatus is a process, with its part of the work.
type WorkerStatus struct {
	ID      string `json:"id"`
	Address string `json:"address,omitempty"`
	Build   string `json:"build,omitempty"`
	Role    Role   `json:"role"`
	Tasks   int    `json:"tasks"`
	Shards  int    `json:"shards"`
	// Trouble says why it is left out, or what else is amiss with it.
	Trouble string `json:"trouble,omitempty"`
}

// Role is a worker's part in a cluster.
type Role string

// The roles. A standby is of another build: it answers queries, and runs no batch.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	Standby  Role = "standby"
	LeftOut  Role = "left out"
)
