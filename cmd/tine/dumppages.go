package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/state"
)

// rowFile keeps the rows of a table of maps or lists in a temporary file, since they are stored in another order than they are read.
type rowFile struct {
	file   *os.File // Nil until there is a row.
	remove func()
	size   int64
	places map[rowID]place
}

type rowID struct {
	kind state.Kind
	key  string
}

type place struct{ at, size int64 }

func (f *rowFile) keep(kind state.Kind, table string) state.TableScan {
	return state.TableScan{Table: state.TableID{Kind: kind, Name: table}, Visit: func(key, value []byte) (err error) {
		if f.file == nil {
			if f.file, f.remove, err = tempFile(); err != nil {
				return err
			}
		}
		f.places[rowID{kind, string(key)}] = place{f.size, int64(len(value))}
		f.size += int64(len(value))
		_, err = f.file.Write(value)
		return err
	}}
}

func (f *rowFile) get(kind state.Kind, key []byte) ([]byte, error) {
	p, ok := f.places[rowID{kind, string(key)}]
	if !ok {
		return nil, nil
	}
	value := make([]byte, p.size)
	_, err := f.file.ReadAt(value, p.at)
	return value, err
}

func (f *rowFile) open(key, root []byte) *paged.Tree {
	tree := &paged.Tree{Read: func(id paged.ID) ([]byte, error) { return f.get(state.Pages, id.Key(batch.ShardOf(key))) }}
	tree.Open(root)
	return tree
}

func (f *rowFile) close() {
	if f.file != nil {
		f.remove()
	}
}

// overflow is a part of a table that has the older items of a list in its values.
type overflow struct {
	rows   *rowFile
	values codec.Schema
	join   func(value []byte, older []json.RawMessage) ([]byte, error)
}

// overflows has, by the name of the part, how the values of sessions and of count windows are made whole.
var overflows = map[string]func(value []byte, older []json.RawMessage) ([]byte, error){
	"earlier": prepend,
	"slices": func(value []byte, older []json.RawMessage) (_ []byte, err error) {
		var tally struct{ Count, Open json.RawMessage }
		if err = json.Unmarshal(value, &tally); err == nil {
			tally.Open, err = prepend(tally.Open, older)
		}
		return slices.Concat([]byte(`{"Count":`), tally.Count, []byte(`,"Open":`), tally.Open, []byte("}")), err
	},
}

func prepend(list []byte, older []json.RawMessage) ([]byte, error) {
	var newer []json.RawMessage
	if len(list) > 0 {
		if err := json.Unmarshal(list, &newer); err != nil {
			return nil, err
		}
	}
	whole := []byte("[")
	for _, item := range append(older, newer...) {
		whole = append(append(whole, item...), ',')
	}
	return append(bytes.TrimSuffix(whole, []byte(",")), ']'), nil
}

// complete returns the whole of a key's value.
func (o overflow) complete(key, valueJSON []byte) ([]byte, error) {
	root, err := o.rows.get(state.Values, key)
	if root == nil || err != nil {
		return valueJSON, err
	}
	// An entry's key ends with a number that gives the order: the end of a session, or the number of a slice.
	type item struct {
		order int64
		value []byte
	}
	var items []item
	tree := o.rows.open(key, root)
	tree.Walk(nil, nil, false, func(entry, value []byte) bool {
		var order int64
		for len(entry) > 0 {
			order, entry = codec.CutInt(entry)
		}
		items = append(items, item{order, value})
		return true
	})
	slices.SortFunc(items, func(a, b item) int { return cmp.Compare(a.order, b.order) })
	older := make([]json.RawMessage, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		older[i], err = o.values.JSON(items[i].value)
	}
	if err := cmp.Or(err, tree.Err()); err != nil {
		return nil, err
	}
	return o.join(valueJSON, older)
}
