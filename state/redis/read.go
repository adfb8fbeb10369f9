package redis

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/state"
)

//go:embed rows.lua
var rowsSource string

var rowsScript = goredis.NewScript(rowsSource)

// reading is a reply of rows.lua. In its lists, nil is no value.
type reading struct {
	fold state.Cursor
	sizes
	lists [][][]byte
}

func (r reading) blocksIn(list int) (blocks []block) {
	if list < len(r.lists) {
		for _, b := range r.lists[list] {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

// read runs one of the reads of rows.lua.
func (t table) read(ctx context.Context, name string, args ...any) (r reading, err error) {
	var reply []any
	err = t.on(ctx, func(server *goredis.Client) (err error) {
		keys := append([]string{t.key("head")}, t.keys()...)
		reply, err = rowsScript.Run(ctx, server, keys, append([]any{tableName(t.id), name}, args...)...).Slice()
		return err
	})
	if err != nil {
		return r, err
	}
	if len(reply) < 2 {
		return r, t.incomplete(tableName(t.id))
	}
	_, err = fmt.Sscan(fmt.Sprint(reply[0], " ", reply[1]),
		&r.fold.Done, &r.fold.Begun, &r.fold.ID, &r.fold.Pieces, &r.hash, &r.loose, &r.blocks, &r.widest, &r.stamp)
	if err != nil {
		return r, t.incomplete(tableName(t.id))
	}
	for _, list := range reply[2:] {
		items, _ := list.([]any)
		texts := make([][]byte, len(items))
		for i, item := range items {
			if text, ok := item.(string); ok {
				texts[i] = []byte(text)
			}
		}
		r.lists = append(r.lists, texts)
	}
	return r, nil
}

// readRange reads the blocks for all keys from the first to the last. The reading has no list if they are too many.
func (t table) readRange(ctx context.Context, first, last []byte, mostBlocks int) (reading, error) {
	return t.read(ctx, "range", first, last, mostBlocks)
}

// keyList returns a list of as many keys as one script takes.
func keyList(count int, key func(int) []byte) (list []byte) {
	for i := 0; i < min(count, mostAtOnce) && len(list) <= 2*partBytes; i++ {
		list = appendKey(list, key(i))
	}
	return list
}

// readBlocks reads the blocks for sorted edits, if the table still has a stamp.
func (t table) readBlocks(ctx context.Context, edits []edit, stamp string) (blocks []block, _ error) {
	for len(edits) > 0 {
		found, err := t.read(ctx, "blocks", keyList(len(edits), func(i int) []byte { return edits[i].key }))
		if err != nil {
			return nil, err
		}
		if found.stamp != stamp {
			return nil, errChanged
		}
		blocks = append(blocks, found.blocksIn(0)...)
		for len(edits) > 0 && bytes.Compare(edits[0].key, found.lists[1][0]) <= 0 {
			edits = edits[1:]
		}
	}
	return slices.CompactFunc(blocks, func(a, b block) bool { return bytes.Equal(a, b) }), nil
}

func (l *ledger) Get(ctx context.Context, id state.TableID, keys [][]byte) (values [][]byte, fold state.Cursor, err error) {
	t := l.table(id)
	if !t.inlines() {
		return t.get(ctx, "values", keys)
	}
	// In order, keys that share a block cost one look for it.
	order := keymap.Order(len(keys), func(i int) []byte { return keys[i] })
	ordered := make([][]byte, len(keys))
	for to, from := range order {
		ordered[to] = keys[from]
	}
	found, fold, err := t.get(ctx, "rows", ordered)
	if err != nil {
		return nil, fold, err
	}
	values = make([][]byte, len(keys))
	for from, to := range order {
		values[to] = found[from]
	}
	return values, fold, nil
}

func (t table) get(ctx context.Context, read string, keys [][]byte) (values [][]byte, fold state.Cursor, _ error) {
	for first := true; first || len(values) < len(keys); first = false {
		rest := keys[len(values):]
		found, err := t.read(ctx, read, keyList(len(rest), func(i int) []byte { return rest[i] }))
		if err != nil {
			return nil, fold, err
		}
		if err := t.lookUp(rest, found.lists[0], found.blocksIn(1)); err != nil {
			return nil, fold, err
		}
		values = append(values, found.lists[0]...)
		if first {
			fold = found.fold
		}
		fold.Done = min(fold.Done, found.fold.Done)
		if found.fold.Begun >= fold.Begun {
			fold.Begun, fold.ID = found.fold.Begun, found.fold.ID
		}
	}
	return values, fold, nil
}

// lookUp fills in the values that the hash lacks, for sorted keys, from their blocks.
func (t table) lookUp(keys, values [][]byte, blocks []block) error {
	var rows []row
	i := 0
	for _, b := range blocks {
		var ok bool
		if rows, ok = b.appendRows(rows[:0]); !ok {
			return t.malformed()
		}
		for ; i < len(values) && compareRow(rows[len(rows)-1], keys[i]) >= 0; i++ {
			at, found := slices.BinarySearchFunc(rows, keys[i], compareRow)
			if !found || values[i] != nil {
				continue
			}
			if rows[at].value == nil {
				return t.lacksValue()
			}
			values[i] = bytes.Clone(rows[at].value) // The caller may keep it, and need not keep the block.
		}
	}
	return nil
}

func (l *ledger) Scan(ctx context.Context, id state.TableID, from []byte, limit int) (state.Page, error) {
	t := l.table(id)
	limit = max(1, min(limit, mostAtOnce))
	found, err := t.read(ctx, "scan", from, limit)
	if err != nil {
		return state.Page{}, err
	}
	var packed []row
	for _, b := range found.blocksIn(0) {
		var ok bool
		if packed, ok = b.appendRows(packed); !ok {
			return state.Page{}, t.malformed()
		}
	}
	start, _ := slices.BinarySearchFunc(packed, from, compareRow)
	s := scan{packed: packed[start:], packedValues: found.lists[1], loose: found.lists[2], looseValues: found.lists[3]}
	if stop := found.lists[4]; len(stop) > 0 {
		s.stop = stop[0]
	}

	page := state.Page{Fold: found.fold}
	for count := 0; len(s.packed) > 0 || len(s.loose) > 0; count++ {
		r, isRead := s.next()
		if !isRead || count == limit {
			page.Next = r.key
			break
		}
		if r.value == nil {
			return state.Page{}, t.lacksValue()
		}
		page.Rows.Put(r.key, r.value)
	}
	return page, nil
}

// scan merges the rows of blocks with loose ones. Each list of values is what the hash has for those rows that
// need one, and may end early.
type scan struct {
	packed                           []row
	packedValues, loose, looseValues [][]byte
	// stop is the first key of the blocks that the script did not read for, or nil.
	stop []byte
}

// next removes the least row, and reports whether its value has been read.
func (s *scan) next() (r row, isRead bool) {
	order := 1
	if len(s.loose) == 0 {
		order = -1
	} else if len(s.packed) > 0 {
		order = compareRow(s.packed[0], s.loose[0])
	}
	if order <= 0 {
		r, s.packed = s.packed[0], s.packed[1:]
		isRead = s.stop == nil || compareRow(r, s.stop) < 0
		if isRead && r.value == nil {
			r.value, isRead = shift(&s.packedValues)
		}
	}
	if order >= 0 {
		r.key, _ = shift(&s.loose)
		r.value, isRead = shift(&s.looseValues)
	}
	return r, isRead
}

func shift(list *[][]byte) (first []byte, ok bool) {
	if len(*list) == 0 {
		return nil, false
	}
	first, *list = (*list)[0], (*list)[1:]
	return first, true
}
