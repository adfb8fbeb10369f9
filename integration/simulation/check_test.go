package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/internal/paged"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

// witness is what the store has ever held, and what the sink has. world.serial guards it.
type witness struct {
	commits   map[batch.Commit]books
	byTxID    map[batch.TxID][]books // A store that goes back gives a txid several histories.
	snapshots map[batch.Commit]snapshot
	delivered books
	orders    map[order]bool
	mark      batch.Commit
	// unread says that a group had lost its part of some commit by the time that the root took it.
	unread      bool
	firstUnread batch.TxID
}

// stored reads a table straight from a ledger.
func stored[K comparable, V any](w *world, name string) map[K]V {
	ledger, head := w.frozen()
	rows := map[K]V{}
	keys, keyErr := codec.NewKeyCodec[K]()
	values, valueErr := codec.New[V]()
	err := state.Scan(forever, ledger, head, state.TableID{Kind: state.Values, Name: name}, func(key, value []byte) error {
		var row batch.Pair[K, V]
		err := errors.Join(keys.Decode(key, &row.Key), values.Decode(value, &row.Value))
		rows[row.Key] = row.Value
		return err
	})
	w.demand(errors.Join(keyErr, valueErr, err) == nil, "table %s does not read: %v", name, err)
	return rows
}

// storedRows is [stored] for rows that stay encoded.
func (w *world) storedRows(kind state.Kind, name string) map[string][]byte {
	ledger, head := w.frozen()
	rows := map[string][]byte{}
	err := state.Scan(forever, ledger, head, state.TableID{Kind: kind, Name: name}, func(key, value []byte) error {
		rows[string(key)] = slices.Clone(value)
		return nil
	})
	w.demand(err == nil, "table %s does not read: %v", name, err)
	return rows
}

// audit checks that the store holds whole batches, and sums them up.
func (w *world) audit() (b books) {
	ledger, head := w.frozen()
	positions, err := state.ReadPositions(forever, ledger, head, "orders")
	w.demand(err == nil, "the positions do not read: %v", err)
	for account, cents := range stored[int, int](w, "balances") {
		b = b.plus(ofAccount(account, cents))
	}
	for _, n := range stored[trident.WindowKey[int], int64](w, "windows") {
		b.Windowed += int(n)
	}
	sequences := stored[int, sequence](w, "sequences")
	for partition := range partitions {
		read, _ := strconv.Atoi(string(positions[fmt.Sprint(partition)]))
		w.demand(sequences[partition] == sequence{Last: read}, "once, in order: at %v partition %d is read up to %d, and its table has %+v", head.Commit, partition, read, sequences[partition])
		b.Orders += read
	}
	w.demand(b.Cents == 0 && b.Windowed == b.Orders, "atomic: at %v the books are %+v", head.Commit, b)
	return b
}

// checkWrite follows each write that the store takes.
func (w *world) checkWrite(to *memory, op string, epoch batch.Epoch, before state.Head) {
	w.demand(epoch == before.Epoch, "fenced: the store took a write (%s) of epoch %v in epoch %v", op, epoch, before.Epoch)
	now := w.ledger.now()
	commit := now.head.Commit
	if to != w.ledger {
		w.strikeAt(op)
	}
	switch {
	case !w.inStep(), (op != "append" || w.lostConfirmed) && !w.groupsHaveMoved(): // The tables refuse to be read.
		if to == w.ledger && op == "append" && !w.seen.unread {
			w.seen.unread, w.seen.firstUnread = true, commit.TxID
		}
	case op == "append" && to == w.ledger:
		w.demand(commit.TxID == before.Commit.TxID+1, "in order: %v was committed after %v", commit, before.Commit)
		w.demand(len(now.head.Catalog) > 0, "%v has rows of tables that no catalog lists", commit)
		b := w.audit()
		w.seen.commits[commit], w.seen.byTxID[commit.TxID] = b, append(w.seen.byTxID[commit.TxID], b)
		size := 0
		for _, entry := range now.journal {
			size += len(entry.Data)
		}
		w.demand(size < w.journalSize+w.mostInFlight(), "bounded: the journal has %d bytes, and its limit is %d", size, w.journalSize)
		w.checkExtras(op, before.Commit, commit)
	case op == "fold" || op == "trim" || op == "rewind":
		b := w.audit()
		if _, known := w.seen.commits[commit]; !known && w.seen.unread {
			w.seen.commits[commit] = b
		}
		w.demand(b == w.seen.commits[commit], "a %s has changed the books at %v from %+v to %+v", op, commit, w.seen.commits[commit], b)
		if fold := to.now().head.Fold; fold.Done == fold.Begun { // After each piece, that would take too long.
			w.checkExtras(op, commit, commit)
		}
	case op == "alter":
		w.checkExtras(op, commit, commit)
	}
	if w.migrates && to == w.ledger {
		w.followMigration(op, before)
	}
	if first := op == "alter" && to == w.ledger && len(before.Catalog) == 0; first && w.losesWrites &&
		w.happens("catalog", "a store that loses its first catalog", 0.05) {
		w.ledger.lose(1)
	}
}

// mostInFlight is the bytes by which batches that are already cut may take the journal past its limit.
func (p plan) mostInFlight() int {
	if p.hasCards() { // A batch may also write two pages for each card.
		return 16<<10 + p.inFlight*min(p.batchSize, partitions*cardsPerOwner)*2*paged.PageSize
	}
	return 16 << 10
}

// strikeAt makes a fault that has waited for such a write to a group.
func (w *world) strikeAt(op string) {
	waiting := map[string]*atomic.Pointer[func()]{"append": &w.atNextPart, "fold": &w.atNextPiece}[op]
	if waiting == nil || w.healed.Load() {
		return
	}
	if fault := waiting.Swap(nil); fault != nil {
		w.running.Go(*fault)
	}
}

// checkDelivery follows each write that the sink takes.
func (w *world) checkDelivery(out batch.Output[transfer]) {
	s := &w.seen
	for _, t := range out.Records {
		w.demand(!s.orders[t.order], "once: the sink has got %+v twice", t.order)
		s.orders[t.order], s.delivered = true, s.delivered.plus(ofAccount(t.From, -t.Cents)).plus(ofAccount(t.To, t.Cents)).plus(books{Orders: 1, Windowed: 1})
	}
	s.mark = out.Commit
	_, known := s.commits[out.Commit]
	w.demand(s.unread && !known || s.delivered == s.commits[out.Commit], "atomic: at %v the sink adds up to %+v, and the tables to %+v", out.Commit, s.delivered, s.commits[out.Commit])
}

// checkRead demands that a reply is as of the txid that it names.
func (w *world) checkRead(what string, txid batch.TxID, err error, fits func(books) bool) {
	w.serial.Lock()
	defer w.serial.Unlock()
	if err != nil {
		parted := errors.Is(err, batch.ErrCorrupt) && w.lostConfirmed && w.groups > 0
		w.demand(parted || errors.Is(err, batch.ErrTransient) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled), "a %s failed: %v", what, err)
		return
	}
	w.count("reads checked")
	w.demand(w.seen.unread && txid >= w.seen.firstUnread || slices.ContainsFunc(w.seen.byTxID[txid], fits), "committed reads: a %s at txid %d fits none of %+v", what, txid, w.seen.byTxID[txid])
}

func (w *world) read(ctx context.Context, p *process, h *trident.Handle) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if w.roll("read", 4) > 0 {
		reply, err := p.bank.audit.CallOne(ctx, h, accounts)
		w.checkRead(fmt.Sprintf("query (%+v)", reply.Result), reply.TxID, err, func(b books) bool { return b == reply.Result })
		return
	}
	var sum books
	txid, err := p.bank.balances.Scan(ctx, h, func(account, cents int) error {
		sum = sum.plus(ofAccount(account, cents))
		return nil
	})
	w.checkRead(fmt.Sprintf("scan (%+v)", sum), txid, err, func(b books) bool { return b.Cents == sum.Cents && b.Digest == sum.Digest })
}

// checkExit allows a process only the ends that the docs name.
func (w *world) checkExit(p *process, err error) {
	w.serial.Lock()
	defer w.serial.Unlock()
	switch {
	case err == nil, p.ctx.Err() != nil, errors.Is(err, batch.ErrTransient):
	case errors.Is(err, batch.ErrFenced) && !w.clustered:
	case errors.Is(err, batch.ErrInvalid) && w.clustered && strings.Contains(err.Error(), "cannot join the cluster"):
	case strings.Contains(err.Error(), "is stuck in") && (w.stallRate > 0 || w.faults > 0):
		w.count("an end because a batch that could not shrink timed out")
	case errors.Is(err, batch.ErrMismatch) && p.version < w.newestVersion() && strings.Contains(err.Error(), "has been migrated to version"):
		w.count("an end because a later build has migrated the table")
	case errors.Is(err, batch.ErrMismatch) && w.erases && w.migrates && strings.Contains(err.Error(), "must come before the migration"):
		w.count("an end because an erasure must come before a migration")
		w.refused.Store(true)
		w.rollOutPause.Store(10)
	case errors.Is(err, batch.ErrMismatch) && w.sinkIsAhead():
		if !w.stranded.Swap(true) {
			w.count("a stop because the sink has commits that the store has lost")
		}
	case errors.Is(err, batch.ErrCorrupt) && w.lostConfirmed && w.groups > 0 && strings.Contains(err.Error(), "tine state restore"):
		if !w.stranded.Swap(true) {
			w.count("a stop because a group and the root have parted")
		}
	default:
		w.demand(false, "%s has ended: %v", p.name, err)
	}
}

// sinkIsAhead reports whether it has output of a commit that the store has lost.
func (w *world) sinkIsAhead() bool {
	ledger := w.ledger.frozen()
	head := ledger.now().head
	history, err := journal.ReadHistory(forever, ledger, head, 0)
	return w.losesWrites && err == nil && w.seen.mark.TxID > 0 && (w.seen.mark.TxID > head.Commit.TxID || !history.Has(w.seen.mark))
}

// finished reports whether all input has had its effect.
func (w *world) finished(events int) bool {
	w.serial.Lock()
	defer w.serial.Unlock()
	now := w.seen.commits[w.ledger.now().head.Commit]
	if !w.inStep() || !w.groupsHaveMoved() || now.Orders != partitions*w.ordered() || w.hasSink && w.seen.delivered != now {
		return false
	}
	tally, closed := stored[int, int64](w, "tally"), stored[int, int64](w, "closed")
	for event, n := range tally {
		w.demand(n == 1 && event < events, "once: event %d of %d has been counted %d times", event, events, n)
	}
	for partition := range partitions {
		if want := max(0, w.ordered()/10*10-1); closed[partition] != int64(want) {
			return false
		}
	}
	return len(tally) == events && len(w.extrasLack()) == 0
}
