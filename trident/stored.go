package trident

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// storedTable reads a [Table] whose types are erased, so that this code is compiled once for all tables.
type storedTable struct {
	topology *Topology
	id       state.TableID
	keys     *codec.Key
	values   *codec.Value
}

// storedRow has no value if it is a deletion.
type storedRow struct{ key, value []byte }

func (t *storedTable) runsIn(h *Handle) error {
	if t == nil {
		return batch.Errorf(batch.ErrInvalid, "this table was never assigned: it must come from a function of package trident")
	}
	if _, ok := h.served.tables[t.id.Name]; !ok || t.topology != h.topology {
		return batch.Errorf(batch.ErrInvalid, "table %q is no part of the topology that this handle runs", t.id.Name)
	}
	return nil
}

// decode leaves the value of a deletion as it is.
func (t *storedTable) decode(row storedRow, key, value operator.Record) error {
	if err := t.keys.Decode(row.key, key); err != nil || row.value == nil {
		return err
	}
	return t.values.Decode(row.value, value)
}

// get returns the values of n keys, with nil for one that has none.
func (t *storedTable) get(
	ctx context.Context, h *Handle, n int, key func(int) operator.Record, mostBytes int,
) (batch.TxID, [][]byte, error) {
	if err := t.runsIn(h); err != nil {
		return 0, nil, err
	}
	encoded := make([][]byte, n)
	for i := range encoded {
		encoded[i] = t.keys.Bytes(key(i), new([]byte))
	}
	return h.engine.Reads.Get(ctx, t.id, encoded, mostBytes)
}

// A cursor is a key in base64, after a mark that no key typed in its place is likely to have.
const cursorMark = "~"

func formatCursor(key []byte) string { return cursorMark + base64.RawURLEncoding.EncodeToString(key) }

// parsePaging checks where a page is to begin, and how many rows it may have.
func parsePaging(cursor string, limit int) (from []byte, rows int, _ error) {
	encoded, marked := strings.CutPrefix(cursor, cursorMark)
	from, err := base64.RawURLEncoding.DecodeString(encoded)
	switch {
	case err != nil || !marked && cursor != "":
		return nil, 0, batch.Errorf(query.ErrArgument, "%.100q is no place to go on from: give what the page before had as next", cursor)
	case limit < 0 || limit > query.MaxLimit:
		return nil, 0, batch.Errorf(query.ErrArgument, "the limit is %d, and must be from 1 to %d", limit, query.MaxLimit)
	}
	return from, cmp.Or(limit, query.DefaultLimit), nil
}

// storedPage is a [query.Page] that is not yet decoded.
type storedPage struct {
	txid batch.TxID
	rows []storedRow
	next string
}

func (t *storedTable) page(ctx context.Context, h *Handle, r query.Range[operator.Record]) (page storedPage, _ error) {
	if err := t.runsIn(h); err != nil {
		return page, err
	}
	keys, err := t.keys.Range(r.Prefix, r.Fields, r.Since, r.Until)
	if err != nil {
		return page, batch.Mark(query.ErrArgument, err)
	}
	from, limit, err := parsePaging(r.From, r.Limit)
	if err != nil {
		return page, err
	}
	txid, stored, err := h.engine.Reads.Page(ctx, t.id, keys.Prefix, laterKey(from, keys.From), limit)
	if err != nil {
		return page, err
	}
	page.txid = txid
	for key, value := range stored.Rows.All() {
		if keys.Past(key) {
			break
		}
		page.rows = append(page.rows, storedRow{key, value})
	}
	if stored.Next != nil && !keys.Past(stored.Next) {
		page.next = formatCursor(stored.Next)
	}
	return page, nil
}

func (t *storedTable) scan(ctx context.Context, h *Handle, visit func(key, value []byte) error) (batch.TxID, error) {
	if err := t.runsIn(h); err != nil {
		return 0, err
	}
	return h.engine.Reads.Scan(ctx, t.id, visit)
}

// A large commit comes in parts, so that each fits a message.
const partRows, partBytes = 1000, 1 << 20

var errEnough = errors.New("the caller has had enough")

// watch passes each part of each commit to yield, and says whether more of that commit follows. It returns nil if yield has had enough.
func (t *storedTable) watch(ctx context.Context, h *Handle, yield func(txid batch.TxID, rows []storedRow, more bool) error) error {
	if err := t.runsIn(h); err != nil {
		return err
	}
	err := h.engine.Reads.Watch(ctx, t.id, func(commit reads.Commit) error {
		var part []storedRow
		size := 0
		for _, rows := range commit.Rows {
			for key, value := range rows.All() {
				if len(part) == partRows || size >= partBytes {
					if err := yield(commit.TxID, part, true); err != nil {
						return err
					}
					part, size = part[:0], 0
				}
				part = append(part, storedRow{key, value})
				size += len(key) + len(value)
			}
		}
		return yield(commit.TxID, part, false)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
