package trident

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/internal/tasks"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// servedCollection is the [servable] of a table of maps or lists. It shows a row for each entry, whose key is a [query.EntryKey].
type servedCollection struct {
	*collection
	keyForm string
	// parseKey reads the key of the step alone, and parse that with an entry's.
	parseKey func(string) (operator.Record, error)
	parse    func(string) (key, entry operator.Record, _ error)
	// newRow returns an empty row, which is to be sent as JSON, and its parts.
	newRow func() (row any, key, entry, value operator.Record)
}

//go:noinline
func serveCollection[K, E comparable, V any](c *collection) servable {
	served := &servedCollection{collection: c, keyForm: text.Form[query.EntryKey[K, E]](), parseKey: parse[K]}
	served.parse = func(s string) (key, entry operator.Record, _ error) {
		both, err := text.Parse[query.EntryKey[K, E]](s)
		return operator.Record(&both.Key), operator.Record(&both.Entry), err
	}
	served.newRow = func() (_ any, key, entry, value operator.Record) {
		row := new(struct {
			Key   query.EntryKey[K, E] `json:"key"`
			Value V                    `json:"value"`
		})
		return row, operator.Record(&row.Key.Key), operator.Record(&row.Key.Entry), operator.Record(&row.Value)
	}
	return served
}

func (c *servedCollection) form() string   { return c.keyForm }
func (c *servedCollection) windowed() bool { return c.Entries.IsTime() }

func (c *servedCollection) follow(context.Context, *Handle, query.Request, func(query.Answer) bool) error {
	return batch.Errorf(query.ErrArgument,
		"table %s holds maps or lists, which cannot be watched: watch a query that has a PageQuery", c.Name)
}

func (c *servedCollection) ask(ctx context.Context, h *Handle, r query.Request) (query.Answer, error) {
	if r.Op == query.Get {
		return c.askKeys(ctx, h, r)
	}
	return c.askPage(ctx, h, r)
}

const wholeKeyHint = "For all of a key's entries, ask for a page with that key as its prefix"

func (c *servedCollection) askKeys(ctx context.Context, h *Handle, r query.Request) (a query.Answer, err error) {
	if err := checkKeyCount(r); err != nil {
		return a, err
	}
	keys := make([][2]operator.Record, len(r.Keys))
	for i, key := range r.Keys {
		if keys[i][0], keys[i][1], err = c.parse(key); err != nil {
			return a, fmt.Errorf("%w. %s", err, wholeKeyHint)
		}
		var given struct{ Entry json.RawMessage }
		if json.Unmarshal([]byte(key), &given) != nil || given.Entry == nil {
			return a, batch.Errorf(query.ErrArgument, "%.100q names no Entry. %s", key, wholeKeyHint)
		}
	}
	if err := h.awaitRequest(ctx, r); err != nil {
		return a, err
	}
	err = c.read(ctx, h, func(at operator.Snapshot) (err error) {
		a, err = listAnswer(at.TxID, len(keys), func(i int) (json.RawMessage, error) {
			value := c.ValueType.Make(1)
			if ok, err := c.get(ctx, at, keys[i][0], keys[i][1], value.At(0)); !ok || err != nil {
				return json.RawMessage("null"), err
			}
			return text.JSON(value.Pointer(0))
		})
		return err
	})
	return a, err
}

// selection is the entries that a request asks for: those in [from, until) of each key in a range.
type selection struct {
	keys        codec.KeyRange
	from, until []byte
}

// selectBy reads a prefix, which is a key alone, or the first fields of an EntryKey.
func (c *servedCollection) selectBy(r query.Range[string]) (s selection, err error) {
	var key, entry operator.Record
	keyFields, fields := c.keys.Fields(), r.Fields
	switch {
	case strings.HasPrefix(r.Prefix, "{"):
		key, entry, err = c.parse(r.Prefix)
		both := codec.Type{Kind: "struct", Parts: []codec.Part{{Type: c.keys.Schema().Type}, {Type: c.Entries.Schema().Type}}}
		fields = cmp.Or(fields, text.Fields(r.Prefix, codec.Schema{Encoding: codec.Tuple, Type: both}))
	case r.Prefix != "":
		key, err = c.parseKey(r.Prefix)
		fields = keyFields
	}
	switch {
	case err != nil:
		return s, err
	case key == nil || fields == 0:
	case fields < keyFields:
		s.keys, err = c.keys.Range(key, fields, time.Time{}, time.Time{})
	default:
		s.keys.Prefix = c.keys.Append(nil, key)
		s.keys.Until = paged.After(s.keys.Prefix)
	}
	if err == nil && entry != nil {
		s.from, s.until, err = c.Entries.Range(entry, max(0, fields-keyFields))
	}
	if err != nil || r.Since.IsZero() && r.Until.IsZero() {
		return s, batch.Mark(query.ErrArgument, err)
	}
	if !c.Entries.IsTime() || s.from != nil {
		return s, batch.Errorf(query.ErrArgument, "since and until are for entries whose keys are times, with no entry in the prefix")
	}
	if !r.Since.IsZero() {
		s.from, _ = c.encode(operator.Record(&r.Since)) // Any time will do.
	}
	if !r.Until.IsZero() {
		s.until, _ = c.encode(operator.Record(&r.Until))
	}
	return s, nil
}

// entryCursor is a key, and the entry of it to go on from.
func entryCursor(key, entry []byte) string {
	return formatCursor(append(tasks.AppendBytes(nil, key), entry...))
}

func (c *servedCollection) askPage(ctx context.Context, h *Handle, r query.Request) (a query.Answer, _ error) {
	s, err := c.selectBy(r.Range)
	if err != nil {
		return a, err
	}
	cursor, limit, err := parsePaging(r.Range.From, r.Range.Limit)
	if err != nil {
		return a, err
	}
	if err := h.awaitRequest(ctx, r); err != nil {
		return a, err
	}
	in := tasks.Frame{Rest: cursor}
	firstKey := in.Bytes()
	err = h.engine.Reads.PageAt(ctx, c.Roots(), s.keys.Prefix, firstKey, limit, func(at operator.Snapshot, roots state.Page) error {
		page := servedPage{rows: []any{}, limit: limit}
		for key, root := range roots.Rows.All() {
			if page.next != "" || s.keys.Past(key) {
				break
			}
			from := s.from
			if bytes.Equal(key, firstKey) {
				from = laterKey(from, in.Rest)
			}
			if err := c.addRows(&page, key, at.Open(ctx, c.spec(), key, root), from, s.until); err != nil {
				return err
			}
		}
		if page.next == "" && roots.Next != nil && !s.keys.Past(roots.Next) {
			page.next = entryCursor(roots.Next, nil)
		}
		a, err = answer(at.TxID, page.rows)
		a.Next = page.next
		return err
	})
	return a, err
}

type servedPage struct {
	rows         []any
	limit, bytes int
	next         string
}

func (c *servedCollection) addRows(page *servedPage, key []byte, tree *paged.Tree, from, until []byte) (err error) {
	tree.Walk(from, until, false, func(entry, value []byte) bool {
		if len(page.rows) == page.limit || page.bytes >= pageBytes {
			page.next = entryCursor(key, entry)
			return false
		}
		row, intoKey, intoEntry, intoValue := c.newRow()
		err = cmp.Or(c.keys.Decode(key, intoKey), c.decode(storedRow{entry, value}, intoEntry, intoValue))
		page.rows = append(page.rows, row)
		page.bytes += len(key) + len(entry) + len(value)
		return err == nil
	})
	return cmp.Or(err, tree.Err())
}

func laterKey(a, b []byte) []byte { return slices.MaxFunc([][]byte{a, b}, bytes.Compare) }
