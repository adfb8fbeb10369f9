package operator

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/eventtime"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/state"
)

// Parcel is what one step gives another: a chunk of records, as a rule.
type Parcel any

// Size returns the number of records in a parcel.
func Size(p Parcel) int { return p.(interface{ Size() int }).Size() }

// Spec is a node of a graph, ready to run.
type Spec struct {
	// Open sets the step up in one task.
	Open func(*Step) Operator
	// Partial, if not nil, sets up the half that combines before a move.
	Partial func(*Step) Operator
	// Routers holds, for each input, how its parcels go to another task.
	Routers []Router
}

// Operator is a step in one task. It works on one batch at a time. After an
// error it is not used again.
type Operator interface {
	// Push takes a parcel from one of the step's inputs.
	Push(input int, p Parcel) error
	// Finish ends a batch, and leaves the operator ready for the next.
	Finish() error
}

// The outputs of a step.
const (
	Main = iota
	NewValues
	DeadLetters
	Results // Those of windows.
	Late
	Touched // The keys whose rows a batch may have changed: see [Observe].
	Kept    // Dead letters, as they are stored.
	ports
)

// Step is an operator's place in its task.
type Step struct {
	*Task
	// Name and Site say to people which step this is.
	Name, Site string
	// Outputs holds the consumers of each port.
	Outputs [ports][]func(Parcel) error

	// collections and timers have those of a keyed step.
	collections collections
	timers      []*timers

	updated func(shard batch.Shard, key []byte) // If set, it is told of each key that the step updates.
	erased  func()                              // If set, it is told when an edit has deleted rows.
	// loading, if set, is told of the keys of its table that the step is about to read.
	loading func(shard batch.Shard, keys [][]byte) error
}

// send passes a parcel on. A failure further down is not this step's, and must
// not pass through the user's function, so it fails the task directly.
func (s *Step) send(port int, p Parcel) {
	for _, consume := range s.Outputs[port] {
		if s.halted.Load() {
			return
		}
		if err := panics.Catch(func() error { return consume(p) }); err != nil {
			s.fail(err)
		}
	}
}

// Task is what the steps of one task share.
type Task struct {
	// TxID is the current batch.
	TxID batch.TxID
	// Changes collects what that batch has for the store.
	Changes []Change
	// Shards lists those that this task owns.
	Shards []batch.Shard
	// Now is the worker's clock, and Ticks has the time of the current batch for each table that goes by one.
	Now   func() time.Time
	Ticks map[string]eventtime.Tick
	// Timings collects what the batch has for those clocks.
	Timings []eventtime.Timing
	// Letters collects its dead letters. KeepsLetters says that they need their inputs.
	Letters      Letters
	KeepsLetters bool
	// Results collects what a query answers.
	Results []Parcel
	// Numbers says to number all records in the order in which they are emitted. A
	// query has only one source record, so its offset would put nothing in order.
	Numbers bool
	// Made counts the bytes that the batch holds: its changes, its output, and the records that wait for
	// its end. They are taken from the task's budget, if it has one.
	Made int
	// Retrying, if set, is told of each call that is about to be made again. Otherwise none is.
	Retrying func(cause error)
	// Careful says to combine nothing, so that a failure has a record to blame.
	Careful bool
	// Filled says which derived tables are complete.
	Filled backfill.Gate

	budget   *Budget
	spending *spending
	emitted  int64
	touched  byte // Only keeps the compiler from dropping the loads of a prefetch.
	read     Read
	cache    *cache.Cache
	locals   *Locals
	ctx      context.Context
	cancel   context.CancelCauseFunc
	unwatch  func() bool // Keeps the end of ctx from starting a goroutine to set halted.
	halted   atomic.Bool // That ctx has ended, cheap enough to check for each record.
}

// Change is a change to the store. Output for a sink also says where its
// records came from, so that the output of all tasks can be put in source order.
type Change struct {
	state.Change
	Origin  batch.Origin
	Offsets []int64
}

// Read returns the values of some keys as of a txid, with nil for none, wherever their shards are.
type Read func(ctx context.Context, table state.TableID, txid batch.TxID, keys [][]byte) ([][]byte, error)

type taskKey struct{}

// NewTask returns a task that lasts until ctx ends, or one of its steps fails.
// cache has the shards of its worker, and read is for look-ups.
func NewTask(ctx context.Context, cache *cache.Cache, read Read, txid batch.TxID, locals *Locals) *Task {
	t := &Task{TxID: txid, cache: cache, read: read, locals: locals}
	t.ctx, t.cancel = context.WithCancelCause(context.WithValue(ctx, taskKey{}, t))
	t.unwatch = context.AfterFunc(t.ctx, func() { t.halted.Store(true) })
	return t
}

func (t *Task) fail(err error) {
	t.cancel(err)
	t.halted.Store(true)
}

// Err returns why the task cannot go on, or nil. Its steps may have dropped
// records since, so ask before trusting a call that returned nil.
func (t *Task) Err() error { return context.Cause(t.ctx) }

// Close ends the context that the task's functions were given.
func (t *Task) Close() {
	t.unwatch()
	t.fail(nil)
}

// NextBatch moves on to the next txid. What was collected for the last belongs to the caller.
func (t *Task) NextBatch() {
	t.TxID++
	t.Changes = make([]Change, 0, len(t.Changes)*5/4)
	t.Timings = nil
	t.Letters = Letters{}
	t.Made = 0
	if t.budget != nil {
		t.LimitBy(t.budget)
	}
}

// number gives some output the next numbers for its offsets, if the task [Task.Numbers] its records.
func (t *Task) number(offsets []int64) {
	for i := 0; t.Numbers && i < len(offsets); i++ {
		t.emitted++
		offsets[i] = t.emitted
	}
}
