package maintenance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/state"
)

// copier writes converted rows to scratch tables. They go there as pieces of a fold, and not through the journal.
type copier struct {
	*owner
	catalog, after state.Catalog

	// The table that is being copied, and how.
	name string
	how  conversion

	rows, pages pending
	newPages    [batch.Shards]uint64
}

// pending is rows of one table that have yet to be written.
type pending struct {
	table state.TableID
	rows  map[string][]byte
	bytes int
}

const pieceBytes = 4 << 20

func (c *copier) copyTable(ctx context.Context, name string, how conversion) error {
	c.name, c.how = name, how
	c.pages = pending{table: state.TableID{Kind: state.Pages, Name: scratch(name)}}
	for _, kind := range []state.Kind{state.Values, state.Timers} {
		c.rows = pending{table: state.TableID{Kind: kind, Name: scratch(name)}}
		convert := c.copyRow
		if kind == state.Timers {
			convert = c.copyTimer
		}
		for from := []byte{}; from != nil; {
			page, err := c.ledger.Scan(ctx, state.TableID{Kind: kind, Name: name}, from, pageRows)
			if err == nil {
				err = page.Rows.Visit(func(key, value []byte) error { return convert(ctx, key, value) })
			}
			if err != nil {
				return err
			}
			from = page.Next
		}
		if err := c.flush(ctx, &c.rows); err != nil {
			return err
		}
	}
	return c.flush(ctx, &c.pages)
}

// newKey and newValue call the program's functions, if it has them.
func (c *copier) newKey(old []byte) (key []byte, err error) {
	if c.how.key == nil {
		return old, nil
	}
	err = panics.Catch(func() (err error) {
		key, err = c.how.key(old)
		return err
	})
	return key, c.failedAt(c.how.keyOf, old, err)
}

func (c *copier) newValue(oldKey, key, old []byte) (value []byte, err error) {
	if c.how.value == nil {
		return old, nil
	}
	err = panics.Catch(func() (err error) {
		value, err = c.how.value(key, old)
		return err
	})
	return value, c.failedAt(c.name, oldKey, err)
}

const untouched = "The old rows are as they were: fix the function, or run the old program"

func (c *copier) failedAt(table string, oldKey []byte, err error) error {
	if err == nil || errors.Is(err, batch.ErrTransient) {
		return err
	}
	text, _ := c.catalog.Tables[c.name].Key.JSON(oldKey)
	return batch.Errorf(batch.ErrMismatch, "the migration of table %q failed at key %.200s: %w. %s", table, text, err, untouched)
}

func (c *copier) copyRow(ctx context.Context, oldKey, value []byte) error {
	key, err := c.newKey(oldKey)
	switch {
	case err != nil:
	case c.catalog.Tables[c.name].Entry != nil:
		value, err = c.copyMap(ctx, oldKey, key, value)
	default:
		value, err = c.newValue(oldKey, key, value)
	}
	if err != nil {
		return err
	}
	return c.add(ctx, key, value)
}

func (c *copier) copyTimer(ctx context.Context, key, note []byte) (err error) {
	row, ok := operator.ParseTimerRow(key, note)
	if !ok {
		return damaged(state.TableID{Kind: state.Timers, Name: c.name})
	}
	oldKey := row.Owner
	row.Owner, err = c.newKey(oldKey)
	if err == nil && row.Emitted != nil {
		row.Emitted, err = c.newValue(oldKey, row.Owner, row.Emitted)
	}
	if err != nil {
		return err
	}
	key, note = row.Encode()
	return c.add(ctx, key, note)
}

// copyMap builds a key's map anew, since the ids of its pages may be taken in its new shard. It returns the root.
func (c *copier) copyMap(ctx context.Context, oldKey, key, oldRoot []byte) (root []byte, err error) {
	shard := batch.ShardOf(key)
	read := func(table state.TableID, key []byte) ([]byte, error) {
		pages, err := c.StoredRows(ctx, table, [][]byte{key})
		if err != nil {
			return nil, err
		}
		return pages[0], nil
	}
	old := paged.Tree{Read: func(id paged.ID) ([]byte, error) {
		return read(state.TableID{Kind: state.Pages, Name: c.name}, id.Key(batch.ShardOf(oldKey)))
	}}
	tree := paged.Tree{
		Read: func(id paged.ID) ([]byte, error) {
			if page, ok := c.pages.rows[string(id.Key(shard))]; ok {
				return page, nil
			}
			return read(c.pages.table, id.Key(shard))
		},
		NewID: func() paged.ID {
			c.newPages[shard]++
			return operator.PageID(c.head.Commit.TxID, c.newPages[shard])
		},
	}
	store := func() {
		tree.Serial = old.Serial
		err = cmp.Or(err, tree.Err())
		root = bytes.Clone(tree.Close(func(id paged.ID, page paged.Change) {
			err = cmp.Or(err, c.put(ctx, &c.pages, id.Key(shard), bytes.Clone(page.After)))
		}))
		tree.Open(root)
	}
	old.Open(oldRoot)
	tree.Open(nil)
	old.Walk(nil, nil, false, func(entry, value []byte) bool {
		if value, err = c.newValue(oldKey, key, value); err == nil {
			tree.Set(entry, value)
		}
		if tree.Written() >= pieceBytes {
			store()
		}
		return err == nil
	})
	store()
	return root, cmp.Or(err, old.Err())
}

func (c *copier) add(ctx context.Context, key, value []byte) error {
	if _, taken := c.rows.rows[string(key)]; taken {
		return c.collision(key, value)
	}
	return c.put(ctx, &c.rows, key, value)
}

func (c *copier) collision(key, value []byte) error {
	if row, ok := operator.ParseTimerRow(key, value); ok && c.rows.table.Kind == state.Timers {
		key = row.Owner
	}
	text, _ := c.after.Tables[c.name].Key.JSON(key)
	return batch.Errorf(batch.ErrMismatch, "the migration of table %q gives two keys the new key %.200s. %s", c.how.keyOf, text, untouched)
}

func (c *copier) put(ctx context.Context, to *pending, key, value []byte) error {
	if to.rows == nil {
		to.rows = map[string][]byte{}
	}
	to.rows[string(key)] = value
	to.bytes += len(key) + len(value)
	if to.bytes < pieceBytes && len(to.rows) < c.ledger.Traits().PieceRows {
		return nil
	}
	return c.flush(ctx, to)
}

func (c *copier) flush(ctx context.Context, p *pending) error {
	if len(p.rows) == 0 {
		return nil
	}
	if p == &c.rows && c.how.key != nil {
		var keys [][]byte
		for key := range maps.Keys(p.rows) {
			keys = append(keys, []byte(key))
		}
		earlier, err := c.StoredRows(ctx, p.table, keys)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(earlier, func(value []byte) bool { return value != nil }); i >= 0 {
			return c.collision(keys[i], earlier[i])
		}
	}
	changes := state.ChangesOf(p.table, p.rows)
	*p = pending{table: p.table}
	return c.write(ctx, state.Piece{Loads: true, Changes: changes})
}

func (c *copier) write(ctx context.Context, piece state.Piece) error {
	piece.After = c.head.Fold
	piece.Through = c.head.Commit
	if err := c.ledger.Fold(ctx, c.head.Epoch, piece); err != nil {
		return err
	}
	c.head.Fold = piece.Next()
	return nil
}

// finish makes sure that the store has all the pieces. Each server takes the last only on top of all its others, and
// must still have it in the next epoch. The journal could not repair a loss, as it does for a fold.
func (c *copier) finish(ctx context.Context) error {
	if err := c.write(ctx, state.Piece{Last: true}); err != nil {
		return err
	}
	return c.refence(ctx)
}
