package redis

import (
	"context"
	"errors"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/state"
)

const (
	// fewRows are written as loose ones, since that needs no read beforehand.
	fewRows = 64
	// denseRows for each block make it cheaper to rewrite the blocks than to add loose keys and pack them later.
	denseRows = 8
	// argumentsAtOnce bounds the pairs of one command, and looseAtOnce those that steps.put writes with one.
	argumentsAtOnce, looseAtOnce = 1024, 16
)

// update is what one write does to one table.
type update struct {
	table
	// stamp is what the table must still have, or empty if the update relies on no read.
	stamp  string
	widest int
	adds   bool

	loosen                  calls // Rows for the hash, whose keys become loose if they are new.
	set, unset              calls // Rows and keys for the hash alone.
	unloosen                calls
	removeBlocks, addBlocks calls
}

type updates []*update

func (us updates) adds() bool { return slices.ContainsFunc(us, func(u *update) bool { return u.adds }) }

func (us updates) addTo(w *write) {
	for _, u := range us {
		u.check(w)
	}
	for _, u := range us {
		u.apply(w)
		u.recount(w)
	}
}

func (u *update) check(w *write) {
	if u.stamp == "" {
		u.checkWhole(w, u.id)
	} else {
		w.step("whole", u.keys(), tableName(u.id), u.stamp)
	}
}

func (u *update) apply(w *write) {
	if lists := u.loosen.lists(looseAtOnce); len(lists) > 0 {
		w.step("put", u.keys(), lists...)
	}
	u.set.run(w, "HSET", u.hash, argumentsAtOnce)
	u.unset.run(w, "HDEL", u.hash, argumentsAtOnce)
	u.unloosen.run(w, "ZREM", u.loose, argumentsAtOnce)
	u.removeBlocks.run(w, "ZREMRANGEBYLEX", u.blocks, 1)
	u.addBlocks.run(w, "ZADD", u.blocks, argumentsAtOnce)
}

func (u *update) recount(w *write) { w.step("count", u.keys(), tableName(u.id), u.widest) }

// rewrite applies edits to the blocks that they belong in.
func (u *update) rewrite(blocks []block, edits []edit) error {
	remove := func(b block) { // By its name, which is shorter to send and to log.
		u.removeBlocks.addPair(slices.Concat([]byte("["), b.name(), nameEnd), slices.Concat([]byte("("), b.name(), []byte{0, 1}))
	}
	if !rewrite(blocks, edits, remove, func(b block) { u.addBlocks.addPair([]byte("0"), b) }) {
		return u.malformed()
	}
	return nil
}

// change plans the updates for some changes and has them written, again if a table has changed in between.
func (l *ledger) change(ctx context.Context, epoch batch.Epoch, changes []state.Change, write func(updates) error) error {
	for {
		us, err := l.plan(ctx, epoch, changes)
		if err == nil {
			err = write(us)
		}
		if !errors.Is(err, errChanged) {
			return err
		}
	}
}

func (l *ledger) plan(ctx context.Context, epoch batch.Epoch, changes []state.Change) (us updates, _ error) {
	for len(changes) > 0 {
		n := 1
		for n < len(changes) && changes[n].Table == changes[0].Table {
			n++
		}
		if rows := inKeyOrder(changes[:n]); len(rows) > 0 {
			u, err := l.table(changes[0].Table).plan(ctx, epoch, rows)
			if err != nil {
				return nil, err
			}
			us = append(us, u)
		}
		changes = changes[n:]
	}
	return us, nil
}

// inKeyOrder returns the rows of some changes. A nil value is a deletion.
func inKeyOrder(changes []state.Change) []row {
	count := 0
	for _, c := range changes {
		for range c.Rows.All() {
			count++
		}
	}
	rows, ordered := make([]row, 0, count), make([]row, count)
	for _, c := range changes {
		for key, value := range c.Rows.All() {
			rows = append(rows, row{key, value})
		}
	}
	for to, from := range keymap.Order(count, func(i int) []byte { return rows[i].key }) {
		ordered[to] = rows[from]
	}
	return ordered
}

// plan chooses how to write sorted rows. First it packs loose keys, if there are too many.
func (t table) plan(ctx context.Context, epoch batch.Epoch, rows []row) (*update, error) {
	u := &update{table: t}
	deletions := 0
	for _, r := range rows {
		u.widest = max(u.widest, len(r.value))
		if r.value == nil {
			deletions++
		}
	}
	u.adds = deletions < len(rows)

	// A deletion needs its block in any case.
	mostBlocks := (len(rows)-deletions)/denseRows + deletions/2 + 1
	if deletions == 0 && len(rows) < fewRows {
		if !t.sweeps.isDue(t.id, len(rows)) {
			return u, u.planSparse(ctx, rows, sizes{})
		}
		mostBlocks = 0
	}
	for packs := 0; ; packs++ {
		found, err := t.readRange(ctx, rows[0].key, rows[len(rows)-1].key, mostBlocks)
		switch {
		case err != nil:
			return nil, err
		case found.isCrowded() && packs <= len(rows)/mostAtOnce:
			if err := t.sweep(ctx, epoch); err != nil {
				return nil, err
			}
		case len(found.lists) > 0:
			return u, u.planDense(rows, found.blocksIn(0), found.sizes)
		default:
			return u, u.planSparse(ctx, rows, found.sizes)
		}
	}
}

// planDense writes rows into the blocks of their range.
func (u *update) planDense(rows []row, blocks []block, now sizes) error {
	u.stamp = now.stamp
	edits := make([]edit, len(rows))
	for i, r := range rows {
		edits[i] = edit{row{r.key, u.inBlock(r.value)}, r.value == nil}
		if r.value != nil && edits[i].value == nil {
			u.set.addPair(r.key, r.value)
		} else {
			u.leaveHash(r.key, now)
		}
	}
	return u.rewrite(blocks, edits)
}

// planSparse writes rows to the hash, and reads only the blocks of those that it deletes.
func (u *update) planSparse(ctx context.Context, rows []row, now sizes) error {
	var edits []edit
	for _, r := range rows {
		if r.value != nil {
			u.loosen.addPair(r.key, r.value)
		} else {
			u.stamp = now.stamp
			u.leaveHash(r.key, now)
			edits = append(edits, edit{r, true})
		}
	}
	if now.blocks == 0 || len(edits) == 0 {
		return nil
	}
	blocks, err := u.readBlocks(ctx, edits, now.stamp)
	if err != nil {
		return err
	}
	return u.rewrite(blocks, edits)
}

func (u *update) leaveHash(key []byte, now sizes) {
	if now.hash > 0 {
		u.unset.add(key)
	}
	if now.loose > 0 {
		u.unloosen.add(key)
	}
}
