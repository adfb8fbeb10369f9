package leader

import (
	"context"
	"iter"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/inbox"
	"github.com/tine/tine/internal/inboxrow"
	"github.com/tine/tine/internal/maintenance"
	"github.com/tine/tine/internal/worker"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// Peers reaches other workers.
type Peers interface {
	// Join begins a call of [worker.Worker.Follow], which lasts until ctx ends. Call [Remote.Join] next.
	Join(context.Context, cluster.Member) (Remote, error)
	// Leader returns the leader on another worker. The epoch is the last that the caller has joined.
	Leader(cluster.Member, batch.Epoch) Target
}

// Remote is the leader's end of a follower's session. One goroutine may send while another receives.
// The follower answers each Join and Apply with an ack. If they fail, Receive says why.
type Remote interface {
	Join(_ worker.Setup, unfolded iter.Seq2[state.Change, error])
	Apply(worker.Update)
	// Receive waits for the follower's next message. An error ends the call.
	Receive() (worker.Response, error)
}

// Target is a leader, in this process or another. [Client] has the same methods, and retries them.
type Target interface {
	Command(context.Context, Command) (query.Status, error)
	Maintain(context.Context, maintenance.Request) (maintenance.Result, error)
	History(context.Context) ([]query.Sample, error)
	Append(ctx context.Context, name string, events []inbox.Event, after inboxrow.EventRef) (inbox.Appended, error)
	AwaitEvent(ctx context.Context, name string, event inboxrow.EventRef) (batch.TxID, error)
}
