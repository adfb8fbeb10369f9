package bolt

import (
	"bytes"
	"cmp"
	"context"
	"strconv"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/state"
)

func tableBucket(number uint64) []byte { return strconv.AppendUint([]byte("rows/"), number, 10) }

// table returns a table, or nil if it has never had a row.
func (t *txn) table(id state.TableID) (*table, error) {
	number, ok := t.Tables[id.String()]
	if !ok {
		return nil, nil
	}
	b := t.bucket.Bucket(tableBucket(number))
	if b == nil {
		return nil, t.store.damaged(id.String() + " is missing")
	}
	return &table{bucket: b, id: id, store: t.store}, nil
}

func (t *txn) createTable(id state.TableID) (*table, error) {
	if existing, err := t.table(id); existing != nil || err != nil {
		return existing, err
	}
	number, err := t.bucket.NextSequence()
	if err != nil {
		return nil, err
	}
	t.Tables[id.String()] = number
	b, err := t.bucket.CreateBucket(tableBucket(number))
	if err != nil {
		return nil, err
	}
	created := &table{bucket: b, id: id, store: t.store}
	return created, created.put(block{upTo: lastBlock})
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
		if err := t.bucket.DeleteBucket(tableBucket(number)); err != nil {
			return err
		}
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
	rows := make(state.Rows, 0, size+size/4)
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

// get goes through the keys in order, so that it reads no block twice.
func (t *table) get(names, values [][]byte) (err error) {
	keys := make([][]byte, len(names))
	for i, name := range names {
		keys[i] = rowKey(make([]byte, 0, rowKeyPrefix+len(name)), batch.ShardOf(name), name)
	}
	var b block
	c := t.bucket.Cursor()
	for _, i := range keymap.Order(len(keys), func(i int) []byte { return keys[i] }) {
		if bytes.Compare(keys[i], b.upTo) > 0 {
			if b, err = t.seek(c, keys[i]); err != nil {
				return err
			}
		}
		b.rows = rowsFrom(b.rows, keys[i])
		if len(b.rows) > 0 {
			if found, value, _ := b.rows.First(); bytes.Equal(found, keys[i]) {
				values[i] = bytes.Clone(value)
			}
		}
	}
	return nil
}
