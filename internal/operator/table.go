package operator

import (
	"cmp"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/state"
)

// Table says how a keyed step's keys and values are encoded, and where they are
// kept. With no Name they are not kept: they start from nothing in each batch.
type Table[K comparable, V any] struct {
	Name   string
	Keys   *codec.KeyCodec[K]
	Values *codec.Codec[V]
	// Collections are the other tables that the step keeps for its keys. Overflow, if set, is one of them.
	Collections []*Collection
	Overflow    *Overflow
}

// ID names the table in the store.
func (t Table[K, V]) ID() state.TableID { return state.TableID{Kind: state.Values, Name: t.Name} }

func oversized(key []byte) error {
	return batch.Errorf(batch.ErrTooLarge,
		"a key of %d bytes is over the limit of %d KiB: shorten or hash such keys, or set them aside as dead letters",
		len(key), batch.MaxKeySize>>10)
}

// table is a [Table] whose types are erased.
type table struct {
	id     state.TableID
	keys   *codec.Key
	values *codec.Value

	collections []*Collection
	overflow    *Overflow
}

func (t Table[K, V]) erased() table {
	return table{t.ID(), t.Keys.Untyped, t.Values.Untyped, t.Collections, t.Overflow}
}

// failedAt names a key in an error.
func (t table) failedAt(s *Step, key []byte, err error) error {
	text, _ := t.keys.Schema().JSON(key)
	return s.failed("", fmt.Errorf("at key %.200s: %w", text, err))
}

// workingSet is a step's working copy of a table: some rows of one shard, for one batch.
type workingSet struct {
	cache.WorkingSet
	step    *Step
	id      state.TableID
	shard   batch.Shard
	scratch []byte
	// companions are begun and flushed with it.
	companions []*workingSet
}

func newWorkingSet(s *Step, id state.TableID) *workingSet {
	return &workingSet{WorkingSet: cache.WorkingSet{Table: s.cache.Table(id)}, step: s, id: id, scratch: []byte{}}
}

// begin must come before any work on a shard, and flush after it.
func (w *workingSet) begin(shard batch.Shard) {
	w.shard = shard
	w.Begin(w.step.ctx, shard, w.step.TxID)
	for _, other := range w.companions {
		other.begin(shard)
	}
}

// load reads the rows that the step is about to update.
func (w *workingSet) load() error {
	if w.step.loading != nil {
		keys := make([][]byte, w.Len())
		for row := range keys {
			keys[row] = w.Key(row)
		}
		if err := w.step.loading(w.shard, keys); err != nil {
			return err
		}
	}
	w.Load()
	return cmp.Or(w.Err(), w.step.Err())
}

// encode sets the value of a row, and reports whether that changed it.
func (w *workingSet) encode(row int, values *codec.Value, value Record) (changed bool, err error) {
	if w.Table == nil {
		return true, nil
	}
	w.scratch, err = values.Append(w.scratch[:0], value)
	return err == nil && w.SetAt(row, w.scratch), err
}

// noteUpdate is for a row that a record has set, even to the same value.
func (w *workingSet) noteUpdate(row int) {
	if w.step.updated != nil {
		w.step.updated(w.shard, w.Key(row))
	}
}

// flush shows the changes to later reads, hands them to the commit, and empties the set.
func (w *workingSet) flush() error {
	rows, err := w.Flush()
	if len(rows) > 0 {
		w.step.addChange(Change{Change: state.Change{Table: w.id, Shard: w.shard, Rows: rows}})
	}
	for _, other := range w.companions {
		err = cmp.Or(err, other.flush())
	}
	return err
}
