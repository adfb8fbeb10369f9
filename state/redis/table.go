package redis

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

//go:embed rows.lua
var rowsSource string

var rowsScript = goredis.NewScript(rowsSource)

// tableKeys returns a table's hash, and the sorted set that keeps its keys in order.
func (l *ledger) tableKeys(id state.TableID) []string {
	return []string{l.key(tableName(id)), l.key("keys:" + tableName(id))}
}

func tableName(id state.TableID) string { return string(id.Kind) + ":" + id.Name }

// countField is the field of the head that counts a table's rows. So a table that
// has been evicted or deleted is not taken for an empty one.
func countField(id state.TableID) string { return "rows:" + tableName(id) }

func (l *ledger) checkWhole(w *write, id state.TableID) {
	w.step("whole", l.tableKeys(id), countField(id))
}

func (l *ledger) recount(w *write, id state.TableID) {
	w.step("count", l.tableKeys(id), countField(id))
}

func (l *ledger) move(w *write, move state.Move) {
	to := state.TableID{Kind: move.From.Kind, Name: move.To}
	for i, key := range l.tableKeys(move.From) {
		if move.To == "" {
			w.step("UNLINK", []string{key})
		} else {
			w.step("move", []string{key, l.tableKeys(to)[i]})
		}
	}
	l.recount(w, move.From)
	if move.To != "" {
		l.recount(w, to)
	}
}

func (l *ledger) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	steps, _ := l.rowSteps(piece.Changes)
	return l.fenced(ctx, epoch, func(w *write) error {
		l.checkHolds(w, piece.Through)
		if piece.Loads {
			w.script = commitScript
		}
		steps(w)
		return w.Head.Advance(piece)
	})
}

func (l *ledger) Put(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) error {
	return l.fenced(ctx, epoch, l.planPut(on, changes))
}

// BeginPut implements [state.Overlapping].
func (l *ledger) BeginPut(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) (func() error, error) {
	return l.begin(ctx, under(epoch, l.planPut(on, changes)))
}

func (l *ledger) planPut(on state.Basis, changes []state.Change) func(*write) error {
	steps, adds := l.rowSteps(changes)
	return func(w *write) error {
		if adds {
			w.script, w.confirmed = commitScript, true
		}
		steps(w)
		return w.Head.Put(on)
	}
}

// rowSteps returns the function that adds some changes to a write, and whether they are more than deletions.
func (l *ledger) rowSteps(changes []state.Change) (steps func(*write), adds bool) {
	var tables []state.TableID
	puts, deletes := map[state.TableID][]any{}, map[state.TableID][]any{}
	for _, c := range changes {
		tables = append(tables, c.Table)
		put, deleted := puts[c.Table], deletes[c.Table]
		for key, value := range c.Rows.All() {
			if value == nil {
				deleted = append(deleted, key)
			} else {
				put, adds = append(put, key, value), true
			}
		}
		puts[c.Table], deletes[c.Table] = put, deleted
	}
	tables = slices.Compact(tables)
	return func(w *write) {
		for _, id := range tables {
			l.checkWhole(w, id)
		}
		for _, id := range tables {
			// Lua can pass only some thousand values to a call.
			for some := range slices.Chunk(puts[id], 2*mostAtOnce) {
				w.step("put", l.tableKeys(id), some...)
			}
			for some := range slices.Chunk(deletes[id], mostAtOnce) {
				w.step("delete", l.tableKeys(id), some...)
			}
			l.recount(w, id)
		}
	}, adds
}

// rows runs rows.lua, and returns the rest of its reply, in which nil is no value.
func (l *ledger) rows(ctx context.Context, id state.TableID, args ...any) (rest [][]byte, cursor state.Cursor, err error) {
	var reply []any
	err = l.on(ctx, func(server *goredis.Client) (err error) {
		scriptKeys := append([]string{l.key("head")}, l.tableKeys(id)...)
		reply, err = rowsScript.Run(ctx, server, scriptKeys, append([]any{countField(id)}, args...)...).Slice()
		return err
	})
	if err != nil {
		return nil, cursor, err
	}
	rest = make([][]byte, len(reply))
	for i, item := range reply {
		if text, ok := item.(string); ok {
			rest[i] = []byte(text)
		}
	}
	if _, err := fmt.Sscan(string(rest[0]), &cursor.Done, &cursor.Begun, &cursor.ID, &cursor.Pieces); err != nil {
		return nil, cursor, l.incomplete(countField(id))
	}
	return rest[1:], cursor, nil
}

func (l *ledger) Get(ctx context.Context, id state.TableID, keys [][]byte) (values [][]byte, fold state.Cursor, err error) {
	for first := true; first || len(values) < len(keys); first = false {
		args, size := []any{"get"}, 0
		for _, key := range keys[len(values):] {
			args = append(args, key)
			size += len(key)
			if len(args) > mostAtOnce || size > 2*partBytes {
				break
			}
		}
		some, cursor, err := l.rows(ctx, id, args...)
		if err != nil {
			return nil, fold, err
		}
		values = append(values, some...)
		if first {
			fold = cursor
		}
		fold.Done = min(fold.Done, cursor.Done)
		if cursor.Begun >= fold.Begun {
			fold.Begun, fold.ID = cursor.Begun, cursor.ID
		}
	}
	return values, fold, nil
}

func (l *ledger) Scan(ctx context.Context, id state.TableID, from []byte, limit int) (page state.Page, err error) {
	var rest [][]byte
	if rest, page.Fold, err = l.rows(ctx, id, "scan", from, min(limit, mostAtOnce)); err != nil {
		return page, err
	}
	for ; len(rest) >= 2; rest = rest[2:] {
		if rest[1] == nil {
			return state.Page{}, l.store.damaged(fmt.Sprintf("%s lacks a key of its index", l.tableKeys(id)[0]))
		}
		page.Rows.Put(rest[0], rest[1])
	}
	if len(rest) > 0 {
		page.Next = rest[0]
	}
	return page, nil
}
