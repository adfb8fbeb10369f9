package bolt

import (
	"cmp"
	"context"
	"strconv"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/state"
)

// The buckets of a table's levels have these names, and then its number.
const recentBucket, bulkBucket = "rows/", "bulk/"

func bucketName(kind string, number uint64) []byte {
	return strconv.AppendUint([]byte(kind), number, 10)
}

// table returns a table, or nil if it has never had a row.
func (t *txn) table(id state.TableID) (_ *table, err error) {
	number, ok := t.Tables[id.String()]
	if !ok {
		return nil, nil
	}
	found := &table{levelSizes: t.Levels[number], createBulk: func() (*level, error) { return t.createLevel(id, bulkBucket) }}
	if found.recent, err = t.level(id, recentBucket); err == nil && found.Bulk != nil {
		found.bulk, err = t.level(id, bulkBucket)
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (t *txn) level(id state.TableID, kind string) (*level, error) {
	b := t.bucket.Bucket(bucketName(kind, t.Tables[id.String()]))
	if b == nil {
		return nil, t.store.damaged(id.String() + " is missing")
	}
	return &level{bucket: b, id: id, store: t.store}, nil
}

func (t *txn) createLevel(id state.TableID, kind string) (*level, error) {
	b, err := t.bucket.CreateBucket(bucketName(kind, t.Tables[id.String()]))
	if err != nil {
		return nil, err
	}
	created := &level{bucket: b, id: id, store: t.store}
	return created, created.put(block{upTo: lastBlock})
}

func (t *txn) createTable(id state.TableID) (*table, error) {
	if _, exists := t.Tables[id.String()]; !exists {
		number, err := t.bucket.NextSequence()
		if err != nil {
			return nil, err
		}
		t.Tables[id.String()] = number
		if _, err := t.createLevel(id, recentBucket); err != nil {
			return nil, err
		}
	}
	return t.table(id)
}

func (t *txn) moveTable(move state.Move) error {
	from := move.From.String()
	to := state.TableID{Kind: move.From.Kind, Name: move.To}.String()
	if from == to {
		return nil
	}
	dropped := to
	if move.To == "" {
		dropped, to = from, ""
	}
	if number, ok := t.Tables[dropped]; ok {
		err := t.bucket.DeleteBucket(bucketName(recentBucket, number))
		if err == nil && t.Levels[number].Bulk != nil {
			err = t.bucket.DeleteBucket(bucketName(bulkBucket, number))
		}
		if err != nil {
			return err
		}
		delete(t.Levels, number)
	}
	state.Rename(t.Tables, from, to)
	return nil
}

func (l *ledger) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return l.write(ctx, epoch, func(t *txn) error {
		if err := cmp.Or(t.Head.Advance(piece), t.checkInJournal(piece.Through)); err != nil {
			return err
		}
		return t.apply(piece.Changes)
	})
}

func (l *ledger) Put(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) error {
	return l.write(ctx, epoch, func(t *txn) error {
		if err := t.Head.Put(on); err != nil {
			return err
		}
		return t.apply(changes)
	})
}

func (t *txn) apply(changes []state.Change) error {
	size := 0
	for _, c := range changes {
		size += len(c.Rows)
	}
	t.store.scratch.begin(size)
	defer t.store.scratch.end()
	rows := t.store.scratch.changes
	for rest := changes; len(rest) > 0; {
		id := rest[0].Table
		var key []byte
		rows = rows[:0]
		for ; len(rest) > 0 && rest[0].Table == id; rest = rest[1:] {
			for name, value := range rest[0].Rows.All() {
				key = rowKey(key, rest[0].Shard, name)
				rows.Set(key, value)
			}
		}
		table, err := t.createTable(id)
		if err != nil {
			return err
		}
		if err := table.apply(rows); err != nil {
			return err
		}
		t.Levels[t.Tables[id.String()]] = table.levelSizes
	}
	return nil
}

func (l *ledger) Get(ctx context.Context, id state.TableID, keys [][]byte) (values [][]byte, fold state.Cursor, err error) {
	values = make([][]byte, len(keys))
	err = l.read(ctx, func(t *txn) error {
		fold = t.Head.Fold
		table, err := t.table(id)
		if table == nil {
			return err
		}
		return table.get(keys, values)
	})
	return values, fold, err
}

func (t *table) get(names, values [][]byte) error {
	size := 0
	for _, name := range names {
		size += rowKeyPrefix + len(name)
	}
	keys := make([][]byte, len(names))
	room := make([]byte, size)
	for i, name := range names {
		keys[i] = rowKey(room, batch.ShardOf(name), name)
		room = room[len(keys[i]):]
	}
	order := keymap.Order(len(keys), func(i int) []byte { return keys[i] })
	for _, l := range t.levels() {
		if err := l.get(keys, order, values); err != nil {
			return err
		}
	}
	return nil
}
