package operator

import (
	"errors"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// ErrOverBudget is a batch that has made more than a task may hold. A smaller one will do.
var ErrOverBudget = errors.New("over the budget")

// outputWeight is how many times over output is held: in its task, in its commit, and encoded and decoded for its sink.
const outputWeight = 4

// addChange hands a change to the commit.
func (t *Task) addChange(c Change) {
	t.Changes = append(t.Changes, c)
	if c.Table.Kind == state.Output {
		t.spend(outputWeight*len(c.Rows) + 8*len(c.Offsets) + 2*int(unsafe.Sizeof(c)))
	} else {
		t.spend(len(c.Rows))
	}
}

// spend counts bytes that the batch holds until it ends. A task may pass its budget once, so that one large value fits.
func (t *Task) spend(bytes int) {
	if t.Budget > 0 && t.Made > t.Budget {
		t.fail(t.overBudget())
	}
	t.Made += bytes
}

func (t *Task) overBudget() error {
	return batch.Mark(ErrOverBudget, batch.Errorf(batch.ErrTransient, "txid %d makes too much to hold, so it is cut smaller", t.TxID))
}
