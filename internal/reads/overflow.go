package reads

import (
	"context"
	"errors"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// A table of sessions or of long count windows has an [operator.Overflow]. Every read of it ends here, and gets whole values.

func (v *View) at(txid batch.TxID) operator.Snapshot {
	return operator.Snapshot{Read: v.Read, TxID: txid}
}

// whole returns rows that were read at a pinned txid, with their overflow.
func (v *View) whole(ctx context.Context, table state.TableID, txid batch.TxID, rows state.Rows) (state.Rows, error) {
	overflow := v.Overflows[table]
	if overflow == nil {
		return rows, nil
	}
	var keys, values [][]byte
	for key, value := range rows.All() {
		keys = append(keys, key)
		values = append(values, value)
	}
	err := v.at(txid).Join(ctx, overflow, keys, values)
	rows = nil
	for i, key := range keys {
		rows.Set(key, values[i])
	}
	return rows, err
}

// watchPin keeps the txids that a subscriber has yet to be told of, so that their overflow can be read.
type watchPin struct {
	views Views
	held  pinned
}

type pinned struct {
	*View
	unpin func()
}

// repinInterval is how often an idle subscriber moves its pin on, which would otherwise keep the cache from evicting.
const repinInterval = 100 * time.Millisecond

// next pins the last commit. Once the feed has then been emptied, that pin can take over: the feed had every earlier
// commit, since each is published before the next.
func (p *watchPin) next() pinned {
	v, err := p.views.Current()
	if err != nil {
		v = p.held.View
	}
	_, unpin := v.Cache.Pin()
	return pinned{v, unpin}
}

// whole is [View.whole] for a commit.
func (p *watchPin) whole(ctx context.Context, table state.TableID, c Commit) (Commit, error) {
	v := p.held.View
	if current, err := p.views.Current(); err == nil && c.TxID > v.Cache.Committed() { // It is of a later epoch.
		v = current
	}
	unpin, err := v.Cache.PinAt(c.TxID)
	if err == nil {
		defer unpin()
	}
	all := make([]state.Rows, len(c.Rows))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = v.whole(ctx, table, c.TxID, c.Rows[i])
	}
	if errors.Is(err, batch.ErrTransient) || c.TxID > v.Cache.Committed() {
		err = batch.Errorf(query.ErrBehind, "%s can no longer be read as of txid %d: %s", table, c.TxID, startOver)
	}
	return Commit{c.TxID, all}, err
}

// drain runs a function that empties the feed, and then moves the pin on, if there is one.
func (p *watchPin) drain(empty func() error) error {
	if p == nil {
		return empty()
	}
	next := p.next()
	err := empty()
	p.held.unpin()
	p.held = next
	return err
}
