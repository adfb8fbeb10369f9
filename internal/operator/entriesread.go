package operator

import (
	"context"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/state"
)

// Snapshot reads all tables as of one txid.
type Snapshot struct {
	Read Read
	TxID batch.TxID
}

// SnapshotOf returns that of the query whose function was given a context.
func SnapshotOf(ctx context.Context) Snapshot {
	task := ctx.Value(taskKey{}).(*Task)
	return Snapshot{task.read, task.TxID}
}

// Get returns the values of some keys, with nil for none.
func (s Snapshot) Get(ctx context.Context, table state.TableID, keys ...[]byte) ([][]byte, error) {
	return s.Read(ctx, table, s.TxID, keys)
}

// Open returns a key's map, given its root, for reading.
func (s Snapshot) Open(ctx context.Context, c *Collection, key, root []byte) *paged.Tree {
	tree := &paged.Tree{Read: func(id paged.ID) ([]byte, error) {
		pages, err := s.Get(ctx, c.Pages(), id.Key(batch.ShardOf(key)))
		switch {
		case err != nil:
			return nil, err
		case pages[0] != nil && len(pages[0]) == 0: // A later batch has deleted it: see [paged.Change].
			return nil, state.ErrOvertaken
		}
		return pages[0], nil
	}}
	tree.Open(root)
	return tree
}

// Join replaces each value of some keys of a table with the whole of it.
func (s Snapshot) Join(ctx context.Context, o *Overflow, keys, values [][]byte) error {
	roots, err := s.Get(ctx, o.Roots(), keys...)
	for i := 0; i < len(roots) && err == nil; i++ {
		if roots[i] != nil && values[i] != nil {
			values[i], err = o.join(values[i], s.Open(ctx, o.Collection, keys[i], roots[i]))
		}
	}
	return err
}
