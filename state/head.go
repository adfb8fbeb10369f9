package state

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"github.com/tine/tine/batch"
)

// Head is the small record that says where a ledger stands. The zero Head is an
// empty ledger. Trimmed <= Fold.Done <= Fold.Begun <= Commit.TxID.
type Head struct {
	Epoch batch.Epoch
	// Commit is the last commit.
	Commit batch.Commit
	Fold   Cursor
	// Trimmed is the last txid that has left the journal.
	Trimmed batch.TxID
	// Marks holds, for each sink, the last commit whose output it is known to have.
	Marks map[string]batch.Commit
	// Puts counts the writes to each inbox.
	Puts map[string]uint64 `json:",omitempty"`
	// Catalog is an encoded [Catalog]. It means nothing to a store.
	Catalog []byte
}

// Cursor says how far the journal has been folded into the tables.
type Cursor struct {
	// Done is the last txid that the tables hold whole.
	Done batch.TxID
	// Begun is the highest txid of which they may hold something.
	Begun batch.TxID
	// ID is that of the commit Begun, which tells whose history the tables hold.
	ID uint64
	// Pieces counts the pieces ever written, so that none can be written twice.
	Pieces uint64
}

// Span returns the cursor of rows that were read at several: the least Done, and the greatest Begun with its ID.
func Span(cursors ...Cursor) Cursor {
	span := cursors[0]
	for _, c := range cursors[1:] {
		span.Done = min(span.Done, c.Done)
		if c.Begun >= span.Begun {
			span.Begun = c.Begun
			span.ID = c.ID
		}
	}
	return span
}

// ErrDiverged means that a ledger is not as its writer last saw it: an earlier
// write went through unnoticed, or the store has gone back in time. A recovery
// fixes either, so it is a [batch.ErrTransient].
var ErrDiverged = batch.Mark(batch.ErrTransient, errors.New("the store is not as this process last saw it"))

// ErrTakenOver is the [batch.ErrFenced] that comes from a store, as opposed to one from a sink.
var ErrTakenOver = batch.Mark(batch.ErrFenced, errors.New("taken over"))

// Admit says whether a writer with the given epoch may write. The error is
// [batch.ErrFenced] if another process has taken over, and otherwise [ErrDiverged].
func (h Head) Admit(epoch batch.Epoch) error {
	switch {
	case h.Epoch == epoch:
		return nil
	case !h.Epoch.SameLeader(epoch) && h.Epoch.Count >= epoch.Count:
		return batch.Errorf(ErrTakenOver, "another process has taken over this topology (epoch %d), perhaps a tine command that "+
			"changes it: run one at a time, give each its own --name, or have them share the work with --etcd", h.Epoch.Count)
	default:
		return ErrDiverged
	}
}

// CheckKept returns [ErrDiverged] if a ledger has lost a write of an epoch, or another process has had an epoch since.
// before is the head as that epoch's writer has left it, and after is the one that its next Fence has returned.
//
// A server loses its newest writes first, and with them its epoch. So once this has passed, any write that a server
// takes in the new epoch is on top of all the earlier ones. Use it after a write that the journal could not repair.
func CheckKept(ctx context.Context, ledger Ledger, before, after Head) error {
	if after.Epoch.Count != before.Epoch.Count+1 || after.Commit != before.Commit || after.Fold != before.Fold ||
		after.Trimmed < before.Trimmed || !bytes.Equal(after.Catalog, before.Catalog) || !maps.Equal(after.Puts, before.Puts) {
		return ErrDiverged
	}
	if g, ok := ledger.(*Grouped); ok {
		return g.checkPieces(ctx, before.Epoch)
	}
	return nil
}

// Refence takes the next epoch for the writer that has left a head, and returns the new head once [CheckKept] has passed.
func Refence(ctx context.Context, ledger Ledger, before Head) (Head, error) {
	head, err := ledger.Head(ctx)
	if err == nil {
		err = head.Admit(before.Epoch) // A process that has taken over is left to go on.
	}
	if err == nil {
		head, err = ledger.Fence(ctx, before.Epoch.Token)
	}
	if err != nil {
		return head, err
	}
	return head, CheckKept(ctx, ledger, before, head)
}

// ErrHeld means that a reader, such as a backup, still needs the journal.
var ErrHeld = batch.Mark(batch.ErrTransient, errors.New("a backup is reading the journal: try again when it has ended"))

// ErrFull means that the store has no room for a commit. A fold and a trim may make some.
var ErrFull = batch.Mark(batch.ErrTransient, errors.New("the store is full"))

// Each method below applies a write of a [Ledger] to its head, or returns [ErrDiverged]. The store itself must
// check the epoch and that the journal holds the commit, and must discard the head after an error.

func divergedUnless(ok bool) error {
	if ok {
		return nil
	}
	return ErrDiverged
}

// Append makes a commit the last.
func (h *Head) Append(parent, commit batch.Commit) error {
	ok := h.Commit == parent && commit.TxID == parent.TxID+1
	h.Commit = commit
	return divergedUnless(ok)
}

// Rewind makes an earlier commit the last, unless something after it is folded. The store must check that the
// journal holds that commit, unless the cursor's Begun is at it.
func (h *Head) Rewind(to batch.Commit) error {
	ok := to.TxID < h.Commit.TxID && (h.Fold.Begun < to.TxID || h.Fold.Begun == to.TxID && h.Fold.ID == to.ID)
	h.Commit = to
	return divergedUnless(ok)
}

// Advance moves the cursor past a piece.
func (h *Head) Advance(piece Piece) error {
	ok := h.Fold == piece.After && piece.Through.TxID >= piece.After.Begun
	h.Fold = piece.Next()
	return divergedUnless(ok)
}

// Basis is the state that a [Ledger.Put] expects to find. Within an epoch there is one history, so counts are
// enough to identify it.
type Basis struct {
	Inbox string
	// Puts counts the earlier writes to the inbox.
	Puts uint64
	// TxID is the txid that committed the events being deleted, or a later one.
	TxID batch.TxID
}

// Put counts a write to an inbox.
func (h *Head) Put(on Basis) error {
	ok := h.Puts[on.Inbox] == on.Puts && h.Commit.TxID >= on.TxID
	puts := map[string]uint64{}
	maps.Copy(puts, h.Puts)
	puts[on.Inbox] = on.Puts + 1
	h.Puts = puts
	return divergedUnless(ok)
}

// Mark moves a sink's mark.
func (h *Head) Mark(sink string, through batch.Commit) error {
	ok := h.Marks[sink].TxID <= through.TxID
	marks := map[string]batch.Commit{}
	maps.Copy(marks, h.Marks)
	marks[sink] = through
	h.Marks = marks
	return divergedUnless(ok)
}

// Trim moves the start of the journal.
func (h *Head) Trim(through batch.Commit) error {
	ok := h.Trimmed < through.TxID && through.TxID <= h.Fold.Done
	h.Trimmed = through.TxID
	return divergedUnless(ok)
}

// Alter replaces the catalog, and moves the marks. The store moves the tables. Entries name their tables, so all must
// be folded first. For a sink, whose output is never folded, they must be trimmed too.
func (h *Head) Alter(catalog []byte, moves []Move) error {
	h.Catalog = catalog
	if len(moves) == 0 {
		return nil
	}
	h.Epoch.Count++
	h.Marks = maps.Clone(h.Marks)
	h.Puts = nil
	passed := h.Fold.Done
	for _, move := range moves {
		if move.From.Kind == Output {
			Rename(h.Marks, move.From.Name, move.To)
			passed = h.Trimmed
		}
	}
	return divergedUnless(passed == h.Commit.TxID)
}

// Reset makes it the head of an empty journal that goes on from a commit. It keeps
// the catalog, and raises the epoch's count, so that a second copy is refused.
func (h *Head) Reset(base batch.Commit, marks map[string]batch.Commit) {
	h.Epoch.Count++
	h.Commit = base
	h.Trimmed = base.TxID
	h.Marks = maps.Clone(marks)
	h.Puts = nil
	h.Fold = Cursor{Done: base.TxID, Begun: base.TxID, ID: base.ID, Pieces: h.Fold.Pieces}
}

// Serves checks that tables at this cursor, overlaid with the commits after folded, give the values as of txid in
// the history of a head. It returns [ErrDiverged] if the tables are behind folded or of another history, and
// [ErrOvertaken] if they are past txid.
func (c Cursor) Serves(of Head, folded, txid batch.TxID) error {
	switch {
	case c.Done < folded, c.Begun == of.Commit.TxID && c.ID != of.Commit.ID, c.Begun == of.Fold.Begun && c.ID != of.Fold.ID:
		return ErrDiverged
	case c.Begun > txid:
		return ErrOvertaken
	}
	return nil
}

// Rename does to an entry of a map what a [Move] does to a table.
func Rename[V any](m map[string]V, from, to string) {
	value, ok := m[from]
	delete(m, from)
	delete(m, to)
	if ok && to != "" {
		m[to] = value
	}
}
