package operator

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// ErrOverBudget is a batch that has made more than a task may hold. A smaller one will do.
var ErrOverBudget = errors.New("over the budget")

// outputWeight is how many times over output is held: in its task, in its commit, and encoded and decoded for its sink.
const outputWeight = 4

// pageWeight is the same for the pages of collections. They may all be of one key, and are then held at once, before
// and after their change, in its tree, in its shard's working set and in the cache.
const pageWeight = 6

// addChange hands a change to the commit.
func (t *Task) addChange(c Change) {
	t.Changes = append(t.Changes, c)
	switch c.Table.Kind {
	case state.Output:
		t.spend(outputWeight*len(c.Rows) + 8*len(c.Offsets) + 2*int(unsafe.Sizeof(c)))
	case state.Pages:
		t.spend(pageWeight * len(c.Rows))
	default:
		t.spend(len(c.Rows))
	}
}

// Budget is how much the tasks of a stage may make of one batch on one worker. They share it, since a hot key gives
// one of them all the work.
type Budget struct {
	bytes, tasks int

	mu      sync.Mutex
	batches map[batch.TxID]*spending
}

// NewBudget returns one for a number of tasks.
func NewBudget(bytes, tasks int) *Budget {
	return &Budget{bytes: bytes, tasks: tasks, batches: map[batch.TxID]*spending{}}
}

// spending is what is left for one batch. What a task has made still counts once it has finished, since the commit holds it.
type spending struct {
	left  atomic.Int64
	tasks int // Those that have begun the batch.
}

func (b *Budget) begin(txid batch.TxID) *spending {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.batches[txid]
	if s == nil {
		s = new(spending)
		s.left.Store(int64(b.bytes))
		b.batches[txid] = s
	}
	s.tasks++
	if s.tasks == b.tasks {
		delete(b.batches, txid)
	}
	return s
}

// LimitBy gives a task a budget, from its current batch on.
func (t *Task) LimitBy(b *Budget) {
	t.budget = b
	t.spending = b.begin(t.TxID)
}

// spend counts bytes that the batch holds until it ends. A task's first may pass the budget, so that one large value fits.
func (t *Task) spend(bytes int) {
	if t.Made > 0 && !t.affords(bytes) {
		t.fail(t.overBudget())
	}
	t.Made += bytes
	if t.spending != nil {
		t.spending.left.Add(-int64(bytes))
	}
}

func (t *Task) affords(bytes int) bool {
	return t.spending == nil || int64(bytes) <= t.spending.left.Load()
}

func (t *Task) overBudget() error {
	return batch.Mark(ErrOverBudget, batch.Errorf(batch.ErrTransient, "txid %d makes too much to hold, so it is cut smaller", t.TxID))
}
