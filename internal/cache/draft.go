package cache

import (
	"context"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Draft is [Table.Read] and then [Table.Write] of the same keys, for the writer of their
// shard. It remembers where it found them, and keeps its memory for the next shard.
type Draft struct {
	// Keys are the caller's to add, each once.
	Keys [][]byte
	// Stored has the value of each key, or nil, from Load until Write.
	Stored [][]byte

	table *Table
	shard batch.Shard
	txid  batch.TxID
	found found
	rows  state.Rows
}

// found is where a read has found its keys, and which of them a write has rows for.
type found struct {
	packing int      // That of the shard, then.
	places  []uint32 // The offset of each key's cell, or 0.
	written []int32
	copies  []byte // The memory of the values.
}

// keep returns a copy of a value.
func (f *found) keep(value []byte) []byte {
	if value == nil {
		return nil
	}
	if len(f.copies)+len(value) >= cap(f.copies) { // The earlier values stay where they are.
		f.copies = make([]byte, 0, len(value)+min(2*cap(f.copies)+1, 256<<10))
	}
	start := len(f.copies)
	f.copies = append(f.copies, value...)
	return slices.Clip(f.copies[start:])
}

// Load reads the keys, for a batch. With no table they have no values, and keep none.
func (d *Draft) Load(ctx context.Context, t *Table, shard batch.Shard, txid batch.TxID) error {
	n := len(d.Keys)
	d.table, d.shard, d.txid, d.Stored = t, shard, txid, slices.Grow(d.Stored[:0], n)[:n]
	if t == nil {
		return nil
	}
	d.found.places = slices.Grow(d.found.places[:0], n)[:n]
	return t.read(ctx, shard, txid, d.Keys, d.Stored, &d.found)
}

// Set gives key i a value, or deletes it for nil, and reports whether that is a change. A key is set at most once.
func (d *Draft) Set(i int, value []byte) (changed bool) {
	if stored := d.Stored[i]; (stored == nil) == (value == nil) && string(stored) == string(value) {
		return false
	}
	d.rows.Set(d.Keys[i], value)
	d.found.written = append(d.found.written, int32(i))
	return true
}

// Write shows the changes to later batches, and returns them. It leaves the draft with no keys.
func (d *Draft) Write() (rows state.Rows, err error) {
	if len(d.rows) > 0 {
		rows = slices.Clone(d.rows)
		err = d.table.write(d.shard, d.txid, rows, d.Stored, &d.found)
	}
	clear(d.Stored)
	d.Keys, d.rows, d.found.written = d.Keys[:0], d.rows[:0], d.found.written[:0]
	return rows, err
}
