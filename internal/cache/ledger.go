package cache

import (
	"context"

	"github.com/tine/tine/state"
)

// Ledger is the part of a [state.Ledger] that reads the head and the tables.
type Ledger interface {
	Head(context.Context) (state.Head, error)
	Get(_ context.Context, _ state.TableID, keys [][]byte) ([][]byte, state.Cursor, error)
	Scan(_ context.Context, _ state.TableID, from []byte, limit int) (state.Page, error)
}

// checkedLedger fails a read of tables that are not those of a head: see [state.Head.CheckTables].
// That takes a second call, but only until the first fold of a later commit.
type checkedLedger struct {
	Ledger
	head    state.Head
	servers []state.HeadReader
}

// checkLedgers wraps a ledger and its groups. One that has none is its own group.
func checkLedgers(head state.Head, whole Ledger, groups []Ledger) (_ Ledger, checked []Ledger) {
	if len(groups) == 0 {
		groups = []Ledger{whole}
	}
	var all []state.HeadReader
	for _, group := range groups {
		all = append(all, group)
		checked = append(checked, checkedLedger{group, head, []state.HeadReader{group}})
	}
	return checkedLedger{whole, head, all}, checked
}

func (l checkedLedger) Get(ctx context.Context, table state.TableID, keys [][]byte) ([][]byte, state.Cursor, error) {
	values, cursor, err := l.Ledger.Get(ctx, table, keys)
	if err == nil {
		err = l.head.CheckTables(ctx, cursor, l.servers...)
	}
	return values, cursor, err
}

func (l checkedLedger) Scan(ctx context.Context, table state.TableID, from []byte, limit int) (state.Page, error) {
	page, err := l.Ledger.Scan(ctx, table, from, limit)
	if err == nil {
		err = l.head.CheckTables(ctx, page.Fold, l.servers...)
	}
	return page, err
}
