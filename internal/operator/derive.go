package operator

import (
	"cmp"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/backfill"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/prefix"
	"github.com/tine/tine/state"
)

// Derivation is a table whose row for a key follows from the rows that other tables have for that key.
//
// Its step is told only which keys to look at. It reads their rows as the batch leaves them, and stores what
// follows. So the result depends neither on the order of its input, nor on how often a key comes, nor on a
// function that gives the same answer twice.
type Derivation struct {
	Table state.TableID
	// Fills is the table whose backfill this step takes, on its last input.
	Fills string
	From  []Followed
	// Via, if set, is an index of the first table in From. The second is then read by the keys which that has.
	Via *state.TableID
	// Indexes says that Table is an index: see [AppendIndexEntry]. Its changes go out on [Main], as moves.
	Indexes bool
	// Row returns the function of one task.
	Row func() RowFunc
}

// RowFunc appends the encoded value of a key to dst, given the values of the inputs with nil for
// none. It returns nil if the key has no row. It is not called if no input has one.
type RowFunc func(dst, key []byte, values [][]byte) ([]byte, error)

// Derive is the step of a derivation. Each of its inputs has keys to look at.
func Derive(d Derivation, inputs int) Spec {
	target := backfill.Target{Table: d.Fills}
	return Spec{Routers: toKeyOwners(target, inputs), Open: func(s *Step) Operator {
		return &deriver{Derivation: d, mailbox: mailbox{target: target}, step: s, rows: newWorkingSet(s, d.Table), row: d.Row()}
	}}
}

type deriver struct {
	Derivation
	mailbox
	step    *Step
	rows    *workingSet
	row     RowFunc
	moves   rowSender
	scratch []byte
	move    []byte

	foreign      keymap.Map[[]byte]
	foreignBytes int
}

func (d *deriver) Finish() error {
	if err := d.eachRun(d.finishRun); err != nil {
		return err
	}
	d.moves.send(d.step, 0)
	d.forgetForeign()
	d.scratch = release(d.scratch)
	d.move = release(d.move)
	return d.step.Err()
}

func (d *deriver) finishRun(run []touchedKey) error {
	inputs, err := d.readInputs(keysOf(run))
	if err != nil {
		return err
	}
	d.fitRuns(inputs...)
	values := make([][]byte, len(inputs))
	for from, to := 0, 0; from < len(run); from = to {
		d.rows.begin(run[from].shard)
		for ; to < len(run) && run[to].shard == run[from].shard; to++ {
			d.rows.Want(run[to].key)
		}
		if err := d.rows.load(); err != nil {
			return err
		}
		for i := from; i < to; i++ {
			for input := range inputs {
				values[input] = inputs[input][i]
			}
			if err := d.update(i-from, run[i].key, values); err != nil {
				return err
			}
		}
		if err := d.rows.flush(); err != nil {
			return err
		}
	}
	d.moves.send(d.step, parcelBytes)
	return d.step.Err()
}

// readInputs returns, for each table in From, a value for each key.
func (d *deriver) readInputs(keys [][]byte) (inputs [][][]byte, err error) {
	inputs = make([][][]byte, len(d.From))
	for i := 0; i < len(inputs) && err == nil; i++ {
		if i == 1 && d.Via != nil {
			inputs[i], err = d.readVia(keys)
		} else {
			inputs[i], err = d.From[i].readAt(d.step, d.step.TxID, keys)
		}
	}
	return inputs, err
}

// readVia reads the foreign keys of a shard together. Many rows refer to one, so it keeps their values for the rest of the batch.
func (d *deriver) readVia(keys [][]byte) ([][]byte, error) {
	entries, err := Followed{table: table{id: *d.Via}}.readAt(d.step, d.step.TxID, keys)
	if err != nil {
		return nil, err
	}
	if d.foreignBytes > 2*runBytes {
		d.forgetForeign()
	}
	numbers := make([]int, len(keys))
	var wanted []batch.Pair[batch.Shard, int]
	for i, entry := range entries {
		if entry == nil {
			continue
		}
		key, _ := cutKey(entry)
		var added bool
		if numbers[i], added = d.foreign.Add(key); added {
			wanted = append(wanted, batch.Pair[batch.Shard, int]{Key: batch.ShardOf(key), Value: numbers[i]})
		}
	}
	if err := d.readForeign(wanted); err != nil {
		return nil, err
	}
	for i := range entries {
		if entries[i] != nil {
			entries[i] = d.foreign.Values[numbers[i]]
		}
	}
	return entries, nil
}

// readForeign takes the shard of each key, with its number in d.foreign.
func (d *deriver) readForeign(wanted []batch.Pair[batch.Shard, int]) error {
	slices.SortFunc(wanted, func(a, b batch.Pair[batch.Shard, int]) int { return cmp.Compare(a.Key, b.Key) })
	keys := make([][]byte, len(wanted))
	for i, w := range wanted {
		keys[i] = d.foreign.Key(w.Value)
	}
	values, err := d.From[1].readAt(d.step, d.step.TxID, keys)
	for i, value := range values {
		d.foreign.Values[wanted[i].Value] = value
		d.foreignBytes += len(keys[i]) + len(value) + int(unsafe.Sizeof(value))
	}
	return err
}

func (d *deriver) forgetForeign() {
	clear(d.foreign.Values)
	d.foreign.Reset()
	d.foreignBytes = 0
}

// update stores the row of one key. If the function fails on it, the key has none.
func (d *deriver) update(row int, key []byte, values [][]byte) error {
	var value []byte
	if first := slices.IndexFunc(values, func(v []byte) bool { return v != nil }); first >= 0 {
		err := panics.Catch(func() (err error) {
			value, err = d.row(append(d.scratch[:0], 0)[:0], key, values)
			return err
		})
		if err != nil {
			value = nil
			if err := d.From[first].setAside(d.step, key, values[first], err); err != nil {
				return err
			}
		}
	}
	if value != nil {
		d.scratch = value
	}
	if before := d.rows.At(row); d.Indexes && !sameValue(before, value) {
		d.sendMove(leaves, key, before)
		d.sendMove(enters, key, value)
	}
	d.rows.SetAt(row, value)
	return nil
}

// An index says for each row of a table which group it is in, and what it adds to that group: its term. So what a
// row takes out of a group is always what it once put in. An entry is the group's key after its length, and then the term.

// AppendIndexEntry appends an entry that has yet to get its term.
func AppendIndexEntry(dst []byte, groups *codec.Key, group Record) ([]byte, error) {
	start := len(dst)
	dst = groups.Append(append(dst, 0), group)
	if key := dst[start+1:]; len(key) > batch.MaxKeySize {
		return nil, oversized(key)
	}
	return prefix.Size(dst, start), nil
}

// cutKey splits a key that follows its length from the rest. It panics on bytes that are damaged.
func cutKey(from []byte) (key, rest []byte) {
	size, n := binary.Uvarint(from)
	return from[n:len(from):len(from)][:size], from[n:][size:]
}

// A move tells a group that a row enters it or leaves it. Its key is the group's. Its value is
// one of these bytes, the row's key after its length, and the term.
const (
	leaves byte = iota
	enters
)

type move struct {
	enters    bool
	row, term []byte
}

func (d *deriver) sendMove(way byte, row, entry []byte) {
	if entry != nil {
		group, term := cutKey(entry)
		d.move = binary.AppendUvarint(append(d.move[:0], way), uint64(len(row)))
		d.move = append(append(d.move, row...), term...)
		d.moves.add(group, d.move)
	}
}

func parseMove(value []byte) move {
	row, term := cutKey(value[1:])
	return move{value[0] == enters, row, term}
}
