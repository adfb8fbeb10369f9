package operator

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// ErrOverBudget is a batch that has made more than a task may hold. A smaller one will do.
var ErrOverBudget = errors.New("over the budget")

// outputWeight is how many times over output is held: in its task, in its commit, and encoded and decoded for its sink.
const outputWeight = 4

// pageWeight is the same for the pages of collections. They may all be of one key, and are then
// held at once in its tree and in its shard's working set, beside what any change takes.
const pageWeight = 3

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

// Budget is how much the tasks of a stage may hold on one worker. They share it, since a hot key gives one of them all the work.
type Budget struct {
	Bytes int
	spent atomic.Int64
}

// spend counts bytes that the batch holds until it ends. A task may pass the budget once, so that one large value fits.
func (t *Task) spend(bytes int) {
	if t.Made > 0 && !t.affords(0) {
		t.fail(t.overBudget())
	}
	t.Made += bytes
	if t.Budget != nil {
		t.Budget.spent.Add(int64(bytes))
	}
}

func (t *Task) affords(bytes int) bool {
	return t.Budget == nil || int(t.Budget.spent.Load())+bytes <= t.Budget.Bytes
}

func (t *Task) refund() {
	if t.Budget != nil {
		t.Budget.spent.Add(-int64(t.Made))
	}
	t.Made = 0
}

func (t *Task) overBudget() error {
	return batch.Mark(ErrOverBudget, batch.Errorf(batch.ErrTransient, "txid %d makes too much to hold, so it is cut smaller", t.TxID))
}
