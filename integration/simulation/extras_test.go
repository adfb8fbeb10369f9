package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// extras are the features that only some seeds have, so that a run stays short.
type extras struct{ erases, migrates, redrives, shortInbox bool }

func pickExtras(r *rand.Rand) extras {
	all := []extras{
		{}, {erases: true}, {migrates: true}, {erases: true, migrates: true},
		{redrives: true}, {shortInbox: true}, {erases: true, redrives: true}, {migrates: true, shortInbox: true},
	}
	return all[r.IntN(len(all))]
}

func (e extras) hasCards() bool { return e.erases || e.migrates }

// snapshot is what the tables of the extras hold at one commit. It is the same in each version of them.
type snapshot struct {
	read   [partitions]int
	cards  cardRows
	passed map[int]int // The table "screened".
}

// driveExtras starts the users of the extras.
func (w *world) driveExtras(ctx context.Context) {
	if w.erases {
		w.every(ctx, "eraser", 2*time.Second, func() { w.ask(ctx, "eraser", w.erase) })
	}
	if w.migrates {
		w.every(ctx, "builder", 8*time.Second, func() {
			if w.happens("builder", "a new build that migrates", 1) {
				w.build.Add(1)
			}
		})
		w.every(ctx, "updater", time.Second, func() { w.rollOut(ctx) })
	}
	if w.redrives {
		w.every(ctx, "redriver", 3*time.Second, func() { w.ask(ctx, "redriver", w.redrive) })
		w.every(ctx, "screen reader", time.Second, func() { w.ask(ctx, "screen reader", w.readScreened) })
	}
	if w.shortInbox {
		w.every(ctx, "repeater", time.Second, func() { w.ask(ctx, "repeater", w.repeatEvent) })
	}
	if w.hasCards() {
		w.every(ctx, "card reader", 600*time.Millisecond, func() { w.ask(ctx, "card reader", w.readCards) })
	}
}

// A request is a call that a user makes on the handle of a process.
type request func(context.Context, *process, *trident.Handle)

// ask makes a request of any process, and does not wait for it.
func (w *world) ask(ctx context.Context, site string, r request) {
	if p := w.any(site); p != nil {
		p.ask(ctx, r)
	}
}

func (p *process) ask(ctx context.Context, r request) {
	if h := p.handle.Load(); h != nil {
		p.running.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			r(ctx, p, h)
		})
	}
}

// auditExtras checks what must hold of their tables at any time.
func (w *world) auditExtras() (s snapshot) {
	ledger, head := w.frozen()
	positions, err := state.ReadPositions(forever, ledger, head, "orders")
	w.demand(err == nil, "the positions do not read: %v", err)
	for partition := range s.read {
		s.read[partition], _ = strconv.Atoi(string(positions[fmt.Sprint(partition)])) // None is zero.
	}
	if w.hasCards() {
		s.cards = w.auditCards()
	}
	if w.redrives {
		s.passed = w.auditLetters(s.read)
	}
	if w.shortInbox && !w.forgets() {
		w.auditEvents()
	}
	return s
}

// checkExtras follows a write that has left the root at a commit. If that write has made the commit, parent is the one before.
func (w *world) checkExtras(op string, parent, commit batch.Commit) {
	if w.extras == (extras{}) || commit.TxID == 0 || !w.groupsHaveMoved() {
		return
	}
	now := w.auditExtras()
	if first, known := w.seen.snapshots[commit]; known {
		w.demand(reflect.DeepEqual(first, now), "a write (%s) has changed the tables at %v from %+v to %+v", op, commit, first, now)
		return
	}
	w.seen.snapshots[commit] = now
	before, known := w.seen.snapshots[parent]
	if w.hasCards() && commit != parent && (known || parent.TxID == 0) {
		w.checkCardsCommit(commit, before, now)
	}
}

// checkSnapshot is [world.checkRead] for the tables of the extras.
func (w *world) checkSnapshot(what string, txid batch.TxID, err error, fits func(snapshot) bool) {
	w.checkRead(what, txid, err, func(books) bool {
		for commit, s := range w.seen.snapshots {
			if commit.TxID == txid && fits(s) {
				return true
			}
		}
		return txid == 0 && fits(snapshot{})
	})
}

// extrasLack names what has yet to happen once all has healed.
func (w *world) extrasLack() []string {
	if w.extras == (extras{}) {
		return nil
	}
	if !w.groupsHaveMoved() {
		return []string{"the end of a migration in some group"}
	}
	now := w.seen.snapshots[w.ledger.now().head.Commit]
	lacks := map[string]bool{
		"the end of an erasure":    w.erases && now.halfErased(),
		"a whole derived table":    w.hasCards() && !w.ownersFollow(now.cards),
		"the newest version":       w.migrates && w.storedVersion() != w.newestVersion(),
		"the re-drive of a letter": w.redrives && len(stored[string, trident.KeptLetter](w, lettersTable)) > 0,
	}
	var all []string
	for what, lacking := range lacks {
		if lacking {
			all = append(all, what)
		}
	}
	slices.Sort(all)
	return all
}
