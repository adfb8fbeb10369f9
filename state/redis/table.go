package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// table is a hash of rows, and two sorted sets that keep its keys in order.
//
// A sorted set with a member for each key would take more memory and time than the hash. So most keys are
// packed into blocks of some dozens, which are the members of one set. But to rewrite a block for the sake of
// one new key costs more still. Such a key goes to the other set, where it is loose until there are enough to
// pack into each block. Every key of the hash is in a block, or loose, or both, and no other key is.
//
// A table of format 1 is a hash and a sorted set of its keys, and so one in which every key is loose.
type table struct {
	*ledger
	id                  state.TableID
	hash, loose, blocks string
}

func (l *ledger) table(id state.TableID) table {
	name := tableName(id)
	return table{l, id, l.key(name), l.key("keys:" + name), l.key("blocks:" + name)}
}

func (t table) keys() []string { return []string{t.hash, t.loose, t.blocks} }

func tableName(id state.TableID) string { return string(id.Kind) + ":" + id.Name }

// The head has the sizes of each table, so that one that has been evicted or deleted is not taken for empty.
// Format 1 has only a count of rows, which stays there until the table is packed.
const sizesField, oldCountField = "sizes:", "rows:"

// sizes is that field of the head.
type sizes struct {
	hash, loose, blocks int
	// widest is the size of the largest value that the table has had. It says how many are safe to read at once.
	widest int
	// stamp changes with each write. One that was planned on blocks needs the stamp that they were read with.
	stamp string
}

// errChanged means that a table has lost the stamp on which a write was planned.
var errChanged = errors.New("the table has changed")

func (l *ledger) checkWhole(w *write, id state.TableID) {
	w.step("whole", l.table(id).keys(), tableName(id))
}

func (l *ledger) incomplete(field string) error {
	return l.store.damaged(fmt.Sprintf("%s and its index do not have the number of rows that %s gives",
		l.key(strings.TrimPrefix(field, sizesField)), l.key("head")))
}

func (t table) malformed() error { return t.store.damaged(t.blocks + " has a member that is no block") }

func (t table) lacksValue() error { return t.store.damaged(t.hash + " lacks a key of its index") }

func (l *ledger) move(w *write, move state.Move) {
	from, to := l.table(move.From), l.table(state.TableID{Kind: move.From.Kind, Name: move.To})
	for i, key := range from.keys() {
		if move.To == "" {
			w.step("UNLINK", []string{key})
		} else {
			w.step("move", []string{key, to.keys()[i]})
		}
	}
	for _, field := range []string{sizesField, oldCountField} {
		if move.To == "" {
			w.step("HDEL", []string{l.key("head")}, field+tableName(from.id))
		} else {
			w.step("rename", []string{l.key("head")}, field+tableName(from.id), field+tableName(to.id))
		}
	}
}

// tablesWith returns the tables for which the head has any of some fields.
func (l *ledger) tablesWith(ctx context.Context, prefixes ...string) (tables map[state.TableID]table, err error) {
	var fields []string
	err = l.on(ctx, func(server *goredis.Client) (err error) {
		fields, err = server.HKeys(ctx, l.key("head")).Result()
		return err
	})
	tables = map[state.TableID]table{}
	for _, field := range fields {
		for _, prefix := range prefixes {
			if rest, ok := strings.CutPrefix(field, prefix); ok {
				kind, name, _ := strings.Cut(rest, ":")
				id := state.TableID{Kind: state.Kind(kind), Name: name}
				tables[id] = l.table(id)
			}
		}
	}
	return tables, err
}

// Size returns about how many bytes of Redis's memory the tables take.
// It has Redis look at a few members of each key, so its cost does not grow with the rows.
func (l *ledger) Size(ctx context.Context) (total int64, err error) {
	const samples = 64
	tables, err := l.tablesWith(ctx, sizesField, oldCountField)
	if err != nil {
		return 0, err
	}
	err = l.on(ctx, func(server *goredis.Client) error {
		pipeline := server.Pipeline()
		var usages []*goredis.IntCmd
		for _, t := range tables {
			for _, key := range t.keys() {
				usages = append(usages, pipeline.MemoryUsage(ctx, key, samples))
			}
		}
		if _, err := pipeline.Exec(ctx); err != nil && !errors.Is(err, goredis.Nil) {
			return err
		}
		for _, usage := range usages {
			if err := usage.Err(); err != nil && !errors.Is(err, goredis.Nil) { // Nil is for a key that the table lacks.
				return err
			}
			total += usage.Val()
		}
		return nil
	})
	return total, err
}

func (l *ledger) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return l.change(ctx, epoch, piece.Changes, func(u updates) error {
		return l.fenced(ctx, epoch, func(w *write) error {
			l.checkHolds(w, piece.Through)
			if piece.Loads {
				w.script = commitScript
			}
			u.addTo(w)
			return w.Head.Advance(piece)
		})
	})
}

func (l *ledger) Put(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) error {
	await, err := l.BeginPut(ctx, epoch, on, changes)
	if err != nil {
		return err
	}
	return await()
}

// BeginPut implements [state.Overlapping].
func (l *ledger) BeginPut(ctx context.Context, epoch batch.Epoch, on state.Basis, changes []state.Change) (await func() error, err error) {
	err = l.change(ctx, epoch, changes, func(u updates) (err error) {
		await, err = l.begin(ctx, under(epoch, func(w *write) error {
			if u.adds() {
				w.script = commitScript
				w.confirmed = slices.ContainsFunc(changes, func(c state.Change) bool { return c.Table.Kind == state.Events })
			}
			u.addTo(w)
			return w.Head.Put(on)
		}))
		return err
	})
	return await, err
}
