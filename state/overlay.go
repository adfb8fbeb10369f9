package state

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
)

// overlay is what a stretch of the journal adds to the tables: the newest row
// of each key. Recoveries, folds and scans all start from one.
//
// Changes are collected by shard and merged a shard at a time, which keeps the hash table in the processor's
// cache. All shards are merged whenever the entries that they refer to reach three times the size that the last
// merge left. So memory grows with the number of keys, and not of entries.
type overlay struct {
	tables       map[TableID]*[batch.Shards]shardRows
	held, merged int // In bytes.
	pace         Pace
	merger       merger
	elsewhere    *Unfolded // If set, it has more tables, which only a fold takes.
}

// merger is the memory with which one goroutine merges shards.
type merger struct {
	newest keymap.Map[Rows]
	single []Rows
	copied Rows
}

// shardRows is the rows of one shard: those of the last merge, and the changes since.
type shardRows struct {
	merged Rows
	newer  []Rows // These share the memory of their entries.
}

const minMergeBytes = 2 << 20

func newOverlay() *overlay { return &overlay{tables: map[TableID]*[batch.Shards]shardRows{}} }

// addAll adds an entry's changes to the tables that are wanted.
func (o *overlay) addAll(changes []Change, wanted func(TableID) bool) {
	if o.held > max(minMergeBytes, 3*o.merged) {
		o.mergeAll()
	}
	for _, c := range changes {
		o.held += len(c.Rows) + changeBytes
		if !wanted(c.Table) {
			continue
		}
		if o.tables[c.Table] == nil {
			o.tables[c.Table] = new([batch.Shards]shardRows)
		}
		p := &o.tables[c.Table][c.Shard]
		p.newer = append(p.newer, c.Rows)
	}
}

// changeBytes is about what holding a change costs beside its rows.
const changeBytes = 64

func isFolded(t TableID) bool { return t.Kind != Output }

// inParallel shares work on so many bytes among goroutines. Each takes the shards first, first+step and so on,
// and has a merger of its own.
func (o *overlay) inParallel(bytes int, work func(first, step int, m *merger)) {
	workers := min(runtime.GOMAXPROCS(0), 1+bytes/minMergeBytes/2)
	if o.pace.urgency() == AtLeisure {
		workers = 1
	}
	var group sync.WaitGroup
	for first := 1; first < workers; first++ {
		group.Go(func() { work(first, workers, new(merger)) })
	}
	work(0, workers, &o.merger)
	group.Wait()
}

func (o *overlay) mergeAll() {
	o.inParallel(o.held, o.mergeSome)
	o.merger = merger{} // It refers to the entries.
	o.held, o.merged = 0, 0
	for _, piles := range o.tables {
		for i := range piles {
			o.merged += len(piles[i].merged)
		}
	}
}

func (o *overlay) mergeSome(first, step int, m *merger) {
	pause := o.pace.pauser()
	for _, piles := range o.tables {
		for shard := first; shard < batch.Shards; shard += step {
			if p := &piles[shard]; len(p.newer) > 0 {
				*p = shardRows{merged: slices.Concat(m.merge(*p)...)}
				pause()
			}
		}
	}
}

// merge returns the last row of each key. The list is valid until the next merge.
func (m *merger) merge(p shardRows) []Rows {
	if len(p.newer) == 0 { // No key repeats.
		m.single = m.single[:0]
		for rows := p.merged; len(rows) > 0; {
			_, _, size := rows.First()
			m.single = append(m.single, rows[:size])
			rows = rows[size:]
		}
		return m.single
	}
	m.newest.Reset()
	add := func(rows Rows) {
		for len(rows) > 0 {
			key, _, size := rows.First()
			i, _ := m.newest.Add(key)
			m.newest.Values[i] = rows[:size]
			rows = rows[size:]
		}
	}
	add(p.merged)
	for _, rows := range p.newer {
		add(rows)
	}
	return m.newest.Values
}

// take removes a shard of a table, and merges it.
func (o *overlay) take(table TableID, shard int, m *merger) []Rows {
	piles := o.tables[table]
	if piles == nil {
		return nil
	}
	p := piles[shard]
	piles[shard] = shardRows{}
	return m.merge(p)
}

func (o *overlay) isElsewhere(table TableID) bool {
	return o.elsewhere != nil && slices.Contains(o.elsewhere.Tables, table)
}

func (o *overlay) tableIDs() []TableID {
	ids := slices.Collect(maps.Keys(o.tables))
	if o.elsewhere != nil {
		ids = append(ids, o.elsewhere.Tables...)
	}
	slices.SortFunc(ids, func(a, b TableID) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return ids
}

// sorted joins single rows in key order.
func sorted(rows []Rows) Rows {
	size := 0
	for _, row := range rows {
		size += len(row)
	}
	all := make(Rows, 0, size)
	for _, i := range keymap.Order(len(rows), func(i int) []byte {
		key, _, _ := rows[i].First()
		return key
	}) {
		all = append(all, rows[i]...)
	}
	return all
}

// Replay visits every entry in the journal of a head. It returns what those that are
// not folded add to some tables: a change for each shard, with each key once.
func Replay(ctx context.Context, ledger Ledger, head Head, tables []TableID, visit func(Entry, []Change)) (unfolded []Change, _ error) {
	overlay := newOverlay()
	err := ReadJournal(ctx, ledger, head.Trimmed, head.Commit, func(entry Entry, changes []Change) {
		visit(entry, changes)
		if entry.Commit.TxID > head.Fold.Done {
			overlay.addAll(changes, func(t TableID) bool { return slices.Contains(tables, t) })
		}
	})
	if err != nil {
		return nil, err
	}
	for _, id := range overlay.tableIDs() {
		for shard := range batch.Shards {
			if rows := overlay.take(id, shard, &overlay.merger); len(rows) > 0 {
				unfolded = append(unfolded, Change{Table: id, Shard: batch.Shard(shard), Rows: slices.Concat(rows...)})
			}
		}
	}
	return unfolded, nil
}
