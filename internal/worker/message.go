package worker

import (
	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/history"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/monitor"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/state"
)

// Setup is what a worker is told at the start of an epoch.
type Setup struct {
	Head   state.Head
	Era    history.Era
	Layout cluster.Layout
	// Self is the worker's number in the layout.
	Self int
	// Positions and Reached are as in [batch.Resume], for each source.
	Positions, Reached []map[string][]byte
	// Careful is as in [operator.Task]. Budget is shared among this worker's tasks of each stage.
	Careful bool
	Budget  int
	// Fills is [backfill.Progress.Pending].
	Fills map[string]string
}

// standby reports whether the worker is of another build, and so runs no tasks.
func (s *Setup) standby() bool { return s.Self >= s.Layout.Active() }

// Update tells a worker how far the epoch has come.
type Update struct {
	Commit batch.Commit
	// Moved has the positions that Commit has changed, and Acknowledged is as in [Progress].
	Moved        []state.Change
	Acknowledged map[string]uint64
	Folded       batch.TxID
	// Floor is the oldest txid that a query on another worker may read at.
	Floor  batch.TxID
	Mode   tasks.Mode
	Health monitor.Health
}

// Ack is a worker's answer to an update.
type Ack struct {
	// Floor, Full and Evicting describe the worker's cache. See [cache.Cache].
	Floor          batch.TxID
	Full, Evicting bool
	Acknowledged   map[string]uint64
	// Replayed is the size of the unfolded parts that the worker found in its groups, as the epoch began.
	Replayed int
}

// Order goes from the leader to every reader. With limits it asks for a cut.
// Without, it says that the cut is complete.
type Order struct {
	TxID   batch.TxID
	Limits []batch.Limit
}

// Edit goes from the leader to the tasks of one step, in a batch of maintenance.
type Edit struct {
	TxID batch.TxID
	program.Address
	operator.Edit
}

// GroupOrder goes from the leader to every worker, if the ledger has groups. At most one of Store and Fold is set.
type GroupOrder struct {
	// Store asks for the parts of a commit, and Fold for a fold up to one.
	Store, Fold *batch.Commit
	// Urgency is that of a fold, from now on.
	Urgency state.Urgency
}

// Report goes from a task to the leader. One of the fields before TxID is set.
type Report struct {
	// Woke has the number of a reader that may have input.
	Woke     *int
	Read     *Read
	Prepared *Prepared
	// Ended is from a continuous task that has done all its work.
	Ended bool
	// GotEdit says that the task has its part of an [Edit].
	GotEdit bool
	// Stored answers [GroupOrder.Store]. Group comes as the epoch begins, and after each fold of that group.
	Stored bool
	Group  *journal.GroupState

	TxID    batch.TxID
	Changes []operator.Change
}

// Read is a reader's part of a cut.
type Read struct {
	// Source is the number of the source, and Reader the number of the reader within that source.
	Source, Reader int
	Records        int
	// The rest is as in [batch.Cut].
	More         bool
	Backlog, Lag int64
	Waiting      string
	Unread       map[string]bool
}

// Prepared is a task's part of a batch. Its fields but Stage and Kept are as in [operator.Task].
type Prepared struct {
	Stage int
	// Kept is what the task has left with its worker, for the groups.
	Kept    journal.Sizes
	Timings []eventtime.Timing
	Letters operator.Letters
	Made    int
}

// Host is what the leader gives its own session.
type Host struct {
	Journal *journal.Journal
	// Deposed is as in [reads.View].
	Deposed <-chan struct{}
	Orders  <-chan Order
	Ticks   <-chan eventtime.StageTick
	Edits   <-chan Edit
	Reports chan<- Report
	// GroupOrders is used only if the ledger has groups.
	GroupOrders <-chan GroupOrder
	// Sources has, by name, the sources that only the leader can read: its inboxes, and the records that its sinks
	// refuse.
	Sources map[string]operator.Source
	// NoteCut is told of each cut of a source that does not divide, even one that has failed.
	NoteCut func(txid batch.TxID, source string, cut batch.Cut)
}
