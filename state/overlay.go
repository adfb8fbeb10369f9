package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
)

// overlay is what a stretch of the journal adds to the tables: the newest row
// of each key. Recoveries, folds and scans all start from one.
//
// Rows pile up by shard and are merged a shard at a time, which keeps the hash
// table in the processor's cache. A pile is merged whenever it is full, and then
// left at least half empty, so memory follows the number of keys and not of entries.
type overlay struct {
	tables  map[TableID]*[batch.Shards]Rows
	newest  keymap.Map[Rows]
	scratch Rows
}

const pileGrowth = 3

func newOverlay() *overlay { return &overlay{tables: map[TableID]*[batch.Shards]Rows{}} }

func (o *overlay) addAll(changes []Change, wanted func(TableID) bool) {
	for _, c := range changes {
		if wanted(c.Table) {
			o.add(c)
		}
	}
}

func isFolded(t TableID) bool { return t.Kind != Output }

func (o *overlay) add(c Change) {
	piles := o.tables[c.Table]
	if piles == nil {
		piles = new([batch.Shards]Rows)
		o.tables[c.Table] = piles
	}
	pile := &piles[c.Shard]
	if len(*pile)+len(c.Rows) > cap(*pile) {
		o.scratch = o.scratch[:0]
		for _, row := range o.merge(*pile) {
			o.scratch = append(o.scratch, row...)
		}
		if need := len(o.scratch) + len(c.Rows); 2*need > cap(*pile) {
			*pile = make(Rows, 0, pileGrowth*need)
		}
		*pile = append((*pile)[:0], o.scratch...)
	}
	*pile = append(*pile, c.Rows...)
}

// merge returns the last row of each key, until the next merge.
func (o *overlay) merge(rows Rows) []Rows {
	o.newest.Reset()
	for len(rows) > 0 {
		key, _, size := rows.First()
		i, _ := o.newest.Add(key)
		o.newest.Values[i], rows = rows[:size], rows[size:]
	}
	return o.newest.Values
}

// take removes a shard of a table, and returns its rows, each key once. They are
// valid until the next take.
func (o *overlay) take(table TableID, shard int) []Rows {
	piles := o.tables[table]
	if piles == nil {
		return nil
	}
	rows := piles[shard]
	piles[shard] = nil
	return o.merge(rows)
}

func (o *overlay) tableIDs() []TableID {
	return slices.SortedFunc(maps.Keys(o.tables), func(a, b TableID) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// sorted joins single rows in key order.
func sorted(rows []Rows) Rows {
	// Most comparisons are settled by the first eight bytes, without a look at the row.
	type ref struct {
		prefix uint64
		row    int
	}
	refs, size := make([]ref, len(rows)), 0
	for i, row := range rows {
		var prefix [8]byte
		key, _, _ := row.First()
		copy(prefix[:], key)
		refs[i], size = ref{binary.BigEndian.Uint64(prefix[:]), i}, size+len(row)
	}
	slices.SortFunc(refs, func(a, b ref) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		x, _, _ := rows[a.row].First()
		y, _, _ := rows[b.row].First()
		return bytes.Compare(x, y)
	})
	all := make(Rows, 0, size)
	for _, r := range refs {
		all = append(all, rows[r.row]...)
	}
	return all
}
