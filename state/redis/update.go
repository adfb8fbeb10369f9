package redis

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/state"
)

const (
	// pieceRows is more than a read takes, since the server may sync its AOF after each piece.
	pieceRows = 8192
	// fewRows are written as loose ones, since that needs no read beforehand.
	fewRows = 64
	// denseRows for each block make it cheaper to rewrite the blocks than to add loose keys and pack them later.
	denseRows = 8
	// argumentsAtOnce bounds the pairs of one command, and looseAtOnce those that steps.put writes with one.
	argumentsAtOnce, looseAtOnce = 1024, 16
)

// score is that of every member, so that a sorted set orders them by their bytes.
var score = []byte("0")

// update is what one write does to one table.
type update struct {
	table
	// stamp is what the table must still have, or empty if the update relies on no read.
	stamp  string
	widest int
	adds   bool

	// The rows of set have their keys in blocks, or in addLoose. Those of loosen become loose if they are new.
	set, loosen, deleted              calls
	removeBlocks, addBlocks, addLoose calls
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
	u.addLoose.run(w, "ZADD", u.loose, argumentsAtOnce)
	u.deleted.run(w, "HDEL", u.hash, argumentsAtOnce)
	u.deleted.run(w, "ZREM", u.loose, argumentsAtOnce)
	u.removeBlocks.run(w, "ZREMRANGEBYLEX", u.blocks, 1)
	u.addBlocks.run(w, "ZADD", u.blocks, argumentsAtOnce)
}

func (u *update) recount(w *write) { w.step("count", u.keys(), tableName(u.id), u.widest) }

// rewrite applies edits to the blocks that they belong in.
func (u *update) rewrite(blocks []block, edits []edit) error {
	remove := func(b block) { // By its name, which is shorter to send and to log.
		u.removeBlocks.addPair(slices.Concat([]byte("["), b.name(), nameEnd), slices.Concat([]byte("("), b.name(), []byte{0, 1}))
	}
	if !rewrite(blocks, edits, remove, func(b block) { u.addBlocks.addPair(score, b) }) {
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
		u, err := l.table(changes[0].Table).plan(ctx, epoch, changes[:n])
		if err != nil {
			return nil, err
		}
		us = append(us, u)
		changes = changes[n:]
	}
	return us, nil
}

// extent sums up the changes to a table.
type extent struct {
	first, last             []byte
	puts, deletions, widest int
	bytes                   int
}

func extentOf(changes []state.Change) (e extent) {
	for _, c := range changes {
		if len(c.Rows) == 0 {
			continue
		}
		first, _, _ := c.Rows.First()
		if e.bytes == 0 || bytes.Compare(first, e.first) < 0 {
			e.first = first
		}
		e.bytes += len(c.Rows)
		var last []byte
		for key, value := range c.Rows.All() {
			last, e.widest = key, max(e.widest, len(value))
			if value == nil {
				e.deletions++
			} else {
				e.puts++
			}
		}
		if bytes.Compare(last, e.last) > 0 {
			e.last = last
		}
	}
	return e
}

// plan chooses how to write the changes to a table.
func (t table) plan(ctx context.Context, epoch batch.Epoch, changes []state.Change) (*update, error) {
	e := extentOf(changes)
	found, err := t.survey(ctx, epoch, e)
	if err != nil {
		return nil, err
	}
	u := &update{table: t, widest: e.widest, adds: e.puts > 0}
	isDense := len(found.lists) > 0
	puts, edited := &u.loosen, e.deletions
	if isDense {
		puts, edited = &u.set, e.puts+e.deletions
	} else if !t.packs() { // Its keys are loose anyway, so the script need not find the new ones.
		puts = &u.set
	}
	puts.reserve(e.puts, e.bytes)
	edits := make([]edit, 0, edited)
	for _, c := range changes {
		for key, value := range c.Rows.All() {
			if value == nil {
				u.deleted.add(key)
			} else {
				puts.addPair(key, value)
			}
			if isDense || value == nil {
				edits = append(edits, edit{key, value == nil})
			} else if !t.packs() {
				u.addLoose.addPair(score, key)
			}
		}
	}
	if len(edits) == 0 {
		return u, nil
	}
	u.stamp = found.stamp
	switch {
	case isDense:
		return u, u.rewrite(found.asBlocks(), inKeyOrder(edits))
	case found.blocks > 0:
		return u, u.readAndRewrite(ctx, inKeyOrder(edits))
	}
	return u, nil
}

// survey reads the blocks of some changes, if those are dense, and otherwise at most the table's sizes. First it
// packs loose keys, if there are too many.
func (t table) survey(ctx context.Context, epoch batch.Epoch, e extent) (reading, error) {
	packs, mostBlocks := t.packs(), 0
	switch {
	case packs && (e.deletions > 0 || e.puts >= fewRows):
		mostBlocks = e.puts/denseRows + e.deletions/2 + 1 // A deletion needs its block in any case.
	case e.deletions == 0 && !(packs && t.sweeps.isDue(t.id, e.puts)):
		return reading{}, nil
	}
	// Sweeps keep up with what the write may add, but do not hold it up for long.
	for sweeps := 1 + e.puts/mostAtOnce; ; sweeps-- {
		found, err := t.readRange(ctx, e.first, e.last, mostBlocks)
		if err != nil || !packs || !found.isCrowded() || sweeps == 0 {
			return found, err
		}
		if err := t.sweep(ctx, epoch); err != nil {
			return found, err
		}
	}
}

func inKeyOrder(edits []edit) []edit {
	ordered := make([]edit, len(edits))
	for to, from := range keymap.Order(len(edits), func(i int) []byte { return edits[i].key }) {
		ordered[to] = edits[from]
	}
	return ordered
}

// readAndRewrite applies sorted edits that are far apart.
func (u *update) readAndRewrite(ctx context.Context, edits []edit) error {
	blocks, err := u.readBlocks(ctx, edits, u.stamp)
	if err != nil {
		return err
	}
	return u.rewrite(blocks, edits)
}
