package maintenance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// owner is the only writer of a ledger on which no batch runs. It keeps all commits folded, so it can read the tables directly.
type owner struct {
	ledger state.Ledger
	head   state.Head
	// fence takes a new epoch.
	fence func(context.Context) (state.Head, error)
}

func (o *owner) newEpoch(ctx context.Context) (err error) {
	o.head, err = o.fence(ctx)
	return err
}

// fold folds all commits, and takes a new epoch. So a server that loses the fold refuses whatever follows from its rows.
func (o *owner) fold(ctx context.Context) error {
	if err := state.Fold(ctx, o.ledger, o.head, state.Pace{}, func(at state.Cursor) { o.head.Fold = at }); err != nil {
		return o.cause(ctx, err)
	}
	return o.refence(ctx)
}

// commit makes one commit, folds it, and takes a new epoch.
func (o *owner) commit(ctx context.Context, changes []state.Change) (err error) {
	if o.head.Commit, err = state.CommitAlone(ctx, o.ledger, o.head, changes); err != nil {
		return err
	}
	return o.fold(ctx)
}

// refence takes a new epoch, and fails if the store has lost a write of the last.
func (o *owner) refence(ctx context.Context) error {
	before := o.head
	if err := o.newEpoch(ctx); err != nil {
		return err
	}
	return state.CheckKept(ctx, o.ledger, before, o.head)
}

// cause returns the reason for an error that came of reading rows. Reads are not fenced. So rows that seem damaged, or that
// do not suit a migration, may be those of a process that has taken over, or those that the store has gone back to.
func (o *owner) cause(ctx context.Context, failure error) error {
	if !errors.Is(failure, batch.ErrCorrupt) && !errors.Is(failure, batch.ErrMismatch) {
		return failure
	}
	head, err := o.ledger.Head(ctx)
	if err == nil {
		err = head.Admit(o.head.Epoch)
	}
	if err == nil {
		err = o.refence(ctx) // That looks at the groups too.
	}
	return cmp.Or(err, failure)
}

// StoredPage implements [Tables].
func (o *owner) StoredPage(ctx context.Context, table state.TableID, prefix, from []byte, limit int) (page state.Page, _ error) {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	all, err := o.ledger.Scan(ctx, table, from, limit)
	for key, value := range all.Rows.All() {
		if bytes.HasPrefix(key, prefix) {
			page.Rows.Put(key, value)
		}
	}
	if bytes.HasPrefix(all.Next, prefix) {
		page.Next = all.Next
	}
	return page, err
}

// StoredRows implements [Tables].
func (o *owner) StoredRows(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, error) {
	values, _, err := o.ledger.Get(ctx, table, keys)
	return values, err
}

// finish runs an erasure to its end, with no task to tell.
func (o *owner) finish(ctx context.Context, job Job) (query.Erased, error) {
	if err := o.fold(ctx); err != nil {
		return query.Erased{}, err
	}
	for {
		w, err := job.Next(ctx, o, o.head.Commit.TxID+1, mostRows)
		if err != nil {
			return query.Erased{}, o.cause(ctx, err)
		}
		if err := o.commit(ctx, append(w.Deletions, state.PositionChanges(state.MaintenanceSource, w.Positions)...)); err != nil {
			return query.Erased{}, err
		}
		if w.Result != nil {
			w.Result.Erased.TxID = o.head.Commit.TxID
			return w.Result.Erased, nil
		}
	}
}

// EraseStopped erases keys without the program. It takes over the ledger, so a topology that is running on it stops.
//
// If some step follows the table's changes, only the program can pass the deletions on. The erasure is then stored, and
// waits is true: the topology does it when it starts, before it reads any input.
func EraseStopped(ctx context.Context, ledger state.Ledger, e Erasure) (done query.Erased, waits bool, err error) {
	o := &owner{ledger: ledger, fence: func(ctx context.Context) (state.Head, error) { return ledger.Fence(ctx, rand.Uint64()) }}
	if err := o.newEpoch(ctx); err != nil {
		return done, false, err
	}
	catalog, err := state.ReadCatalog(o.head)
	if err != nil {
		return done, false, err
	}
	if err := o.dropScratch(ctx); err != nil { // A migration's copies may have the keys too.
		return done, false, err
	}
	progress, err := ReadProgress(ctx, ledger, o.head)
	if err != nil {
		return done, false, err
	}
	job, err := progress.Begin(e, catalog)
	if err != nil {
		return done, false, err
	}
	if catalog.Tables[e.Table].Followed {
		err := o.commit(ctx, state.PositionChanges(state.MaintenanceSource, job.(*erasing).positions()))
		return query.Erased{TxID: o.head.Commit.TxID}, true, err
	}
	if done, err = o.finish(ctx, job); err != nil {
		return done, false, err
	}
	j, _, err := journal.Recover(ctx, ledger, o.head)
	if err != nil {
		return done, false, err
	}
	if err := j.Trim(ctx); err != nil { // The journal has the erased values too.
		return done, false, err
	}
	o.head = j.Head()
	return done, false, o.refence(ctx)
}
