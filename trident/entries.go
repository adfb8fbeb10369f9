package trident

import (
	"bytes"
	"context"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/graph"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/query"
)

// Page returns some entries of a key's map, as of the last commit. Its cost does not grow with the map.
func (m MapTable[K, E, V]) Page(ctx context.Context, h *Handle, key K, r query.Entries[E]) (page query.EntryPage[E, V], err error) {
	err = m.table.read(ctx, h, func(at operator.Snapshot) error {
		page, err = m.page(ctx, at, key, r)
		return err
	})
	return page, err
}

// Get returns the committed value of one entry, or the zero V and false if there is none.
func (m MapTable[K, E, V]) Get(ctx context.Context, h *Handle, key K, entry E) (value V, ok bool, err error) {
	err = m.table.read(ctx, h, func(at operator.Snapshot) error {
		ok, err = m.table.get(ctx, at, operator.Record(&key), operator.Record(&entry), operator.Record(&value))
		return err
	})
	return value, ok, err
}

// Page returns some elements of a key's list, as of the last commit. Each has its number for a key. That counts the elements
// that were appended before it since the list was last empty, and so stays the same when older ones are removed.
func (l ListTable[K, V]) Page(ctx context.Context, h *Handle, key K, r query.Entries[int64]) (query.EntryPage[int64, V], error) {
	return l.entries().Page(ctx, h, key, r)
}

// Paged is what [PageQuery] reads: a [MapTable] or a [ListTable].
type Paged[K, E comparable, V any] interface{ entries() MapTable[K, E, V] }

func (m MapTable[K, E, V]) entries() MapTable[K, E, V]   { return m }
func (l ListTable[K, V]) entries() MapTable[K, int64, V] { return MapTable[K, int64, V](l) }

// PageQuery is [MapTable.Page] or [ListTable.Page] as a step of a query.
func PageQuery[K, E comparable, V any](requests Grouped[K, query.Entries[E]], from Paged[K, E, V]) Grouped[K, query.EntryPage[E, V]] {
	type result = Pair[K, query.EntryPage[E, V]]
	m := from.entries()
	spec := operator.Each(func(ctx context.Context, request Pair[K, query.Entries[E]], emit func(result)) error {
		page, err := m.page(ctx, operator.SnapshotOf(ctx), request.Key, request.Value)
		emit(result{Key: request.Key, Value: page})
		return err
	})
	return streamOf[result](m.table.queriedBy(requests.outlet, spec), operator.Main)
}

func (c *collection) queriedBy(requests outlet, spec operator.Spec) *node {
	if c == nil {
		panic(neverAssigned())
	}
	t := requests.owner()
	t.root().owns(outlet{topology: c.topology})
	if t.parent == nil {
		t.check(errors.New("PageQuery is for queries: in the topology, only the step that has the table can read it"))
	}
	return requests.local(graph.Node{Name: "PageQuery " + c.Name, KeepsKey: true}, true, spec)
}

//go:noinline
func (m MapTable[K, E, V]) page(ctx context.Context, at operator.Snapshot, key K, r query.Entries[E]) (query.EntryPage[E, V], error) {
	stored, err := m.table.page(ctx, at, operator.Record(&key), entryRange{
		operator.Record(r.Since), operator.Record(r.Until), r.Backward, r.From, r.Limit,
	})
	page := query.EntryPage[E, V]{TxID: at.TxID, Len: stored.len, Rows: make([]Pair[E, V], len(stored.rows)), Next: stored.next}
	for i := 0; i < len(stored.rows) && err == nil; i++ {
		err = m.table.decode(stored.rows[i], operator.Record(&page.Rows[i].Key), operator.Record(&page.Rows[i].Value))
	}
	return page, err
}

// entryRange is a [query.Entries] whose type is erased.
type entryRange struct {
	since, until operator.Record
	backward     bool
	from         string
	limit        int
}

// entryPage is a [query.EntryPage] that is not yet decoded.
type entryPage struct {
	len  int64
	rows []storedRow
	next string
}

// pageBytes ends a page early, so that it fits a message.
const pageBytes = 1 << 20

func (c *collection) read(ctx context.Context, h *Handle, read func(operator.Snapshot) error) error {
	var table *storedTable
	if c != nil {
		table = &storedTable{topology: c.topology, id: c.Roots()}
	}
	if err := table.runsIn(h); err != nil {
		return err
	}
	return h.engine.Reads.At(ctx, read)
}

func (c *collection) open(ctx context.Context, at operator.Snapshot, key operator.Record) (*paged.Tree, error) {
	encoded := c.keys.Bytes(key, new([]byte))
	roots, err := at.Get(ctx, c.Roots(), encoded)
	if err != nil {
		return nil, err
	}
	return at.Open(ctx, c.spec(), encoded, roots[0]), nil
}

// encode returns nil for nil.
func (c *collection) encode(entry operator.Record) ([]byte, error) {
	if entry == nil {
		return nil, nil
	}
	encoded, err := c.Entries.Append(nil, entry)
	return encoded, batch.Mark(query.ErrArgument, err)
}

func (c *collection) decode(row storedRow, entry, value operator.Record) error {
	return errors.Join(c.Entries.Decode(row.key, entry), c.Values.Decode(row.value, value))
}

func (c *collection) get(ctx context.Context, at operator.Snapshot, key, entry, value operator.Record) (ok bool, _ error) {
	encoded, err := c.encode(entry)
	if err != nil {
		return false, err
	}
	tree, err := c.open(ctx, at, key)
	if err != nil {
		return false, err
	}
	stored := tree.Get(encoded)
	if stored == nil {
		return false, tree.Err()
	}
	return true, c.Values.Decode(stored, value)
}

func (c *collection) page(ctx context.Context, at operator.Snapshot, key operator.Record, r entryRange) (page entryPage, _ error) {
	from, fromErr := c.encode(r.since)
	until, untilErr := c.encode(r.until)
	cursor, limit, err := parsePaging(r.from, r.limit)
	if err := errors.Join(fromErr, untilErr, err); err != nil {
		return page, err
	}
	switch {
	case r.from == "":
	case !r.backward:
		from = laterKey(from, cursor)
	case until == nil || bytes.Compare(cursor, until) < 0:
		until = paged.After(cursor)
	}
	tree, err := c.open(ctx, at, key)
	if err != nil {
		return page, err
	}
	page.len = tree.Len()
	size := 0
	tree.Walk(from, until, r.backward, func(entry, value []byte) bool {
		if len(page.rows) == limit || size >= pageBytes {
			page.next = formatCursor(entry)
			return false
		}
		page.rows = append(page.rows, storedRow{entry, value})
		size += len(entry) + len(value)
		return true
	})
	return page, tree.Err()
}
