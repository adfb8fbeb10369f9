package redis

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"slices"

	goredis "github.com/redis/go-redis/v9"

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

// asBlocks returns the first list.
func (r reading) asBlocks() []block {
	blocks := make([]block, len(r.lists[0]))
	for i, b := range r.lists[0] {
		blocks[i] = b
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
		list = appendItem(list, key(i))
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
		blocks = append(blocks, found.asBlocks()...)
		for len(edits) > 0 && bytes.Compare(edits[0].key, found.lists[1][0]) <= 0 {
			edits = edits[1:]
		}
	}
	return slices.CompactFunc(blocks, func(a, b block) bool { return bytes.Equal(a, b) }), nil
}

func (l *ledger) Get(ctx context.Context, id state.TableID, keys [][]byte) (values [][]byte, fold state.Cursor, _ error) {
	t := l.table(id)
	for first := true; first || len(values) < len(keys); first = false {
		rest := keys[len(values):]
		found, err := t.read(ctx, "values", keyList(len(rest), func(i int) []byte { return rest[i] }))
		if err != nil {
			return nil, fold, err
		}
		values = append(values, found.lists[0]...)
		if first {
			fold = found.fold
		}
		if at := found.fold; at.Begun < fold.Begun || at.Begun == fold.Begun && at.ID != fold.ID {
			return nil, fold, state.ErrDiverged // The server has gone back between two parts.
		}
		fold = state.Span(fold, found.fold)
	}
	return values, fold, nil
}

// Scan merges the packed rows with the loose ones, up to the first key whose value has not been read.
func (l *ledger) Scan(ctx context.Context, id state.TableID, from []byte, limit int) (state.Page, error) {
	t := l.table(id)
	limit = max(1, min(limit, mostAtOnce))
	found, err := t.read(ctx, "scan", from, limit)
	if err != nil {
		return state.Page{}, err
	}
	if len(found.lists) == 0 {
		return state.Page{}, t.malformed()
	}
	packed, loose := &run{found.lists[0], found.lists[1]}, &run{found.lists[2], found.lists[3]}
	page := state.Page{Fold: found.fold}
	for count := 0; len(packed.keys)+len(loose.keys) > 0; count++ {
		least, other := packed, loose
		if len(packed.keys) == 0 || len(loose.keys) > 0 && bytes.Compare(loose.keys[0], packed.keys[0]) < 0 {
			least, other = loose, packed
		}
		key := least.keys[0]
		if count == limit || len(least.values) == 0 {
			page.Next = key
			break
		}
		if least.values[0] == nil {
			return state.Page{}, t.lacksValue()
		}
		page.Rows.Put(key, least.values[0])
		least.pass(key)
		other.pass(key)
	}
	return page, nil
}

// run is sorted keys, and the values of the first so many.
type run struct{ keys, values [][]byte }

// pass drops a key, if it is the first.
func (r *run) pass(key []byte) {
	if len(r.keys) > 0 && bytes.Equal(r.keys[0], key) {
		r.keys, r.values = r.keys[1:], r.values[min(1, len(r.values)):]
	}
}
