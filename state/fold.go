package state

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
)

// Fold merges the journal into the tables, up to the last commit of a head. It calls advanced with the cursor
// after each piece. A fold that fails part-way does no harm: the journal still overlays whatever it wrote.
func Fold(ctx context.Context, ledger Ledger, head Head, pace Pace, advanced func(Cursor)) error {
	if head.Fold.Done == head.Commit.TxID {
		return nil
	}
	overlay := newOverlay()
	overlay.pace = pace
	pause := pace.pauser()
	err := ReadJournal(ctx, ledger, head.Fold.Done, head.Commit, func(_ Entry, changes []Change) {
		overlay.addAll(changes, isFolded)
		pause()
	})
	if err != nil {
		return err
	}
	return overlay.fold(ctx, ledger, head, advanced)
}

// Unfolded is what the unfolded entries of a head add to the tables, for a caller that has it in memory.
type Unfolded struct {
	// Append adds the rows of a shard of one of Tables: each key once, in any order. It must be safe for concurrent use.
	Append func(Rows, TableID, batch.Shard) (Rows, error)
	Tables []TableID
	// Others has the changes of the other tables, oldest first.
	Others []Change
}

// Fold is like the function [Fold], but does not read the journal.
func (u *Unfolded) Fold(ctx context.Context, ledger Ledger, head Head, pace Pace, advanced func(Cursor)) error {
	overlay := newOverlay()
	overlay.pace = pace
	overlay.addAll(u.Others, isFolded)
	overlay.elsewhere = u
	return overlay.fold(ctx, ledger, head, advanced)
}

func (o *overlay) fold(ctx context.Context, ledger Ledger, head Head, advanced func(Cursor)) error {
	pause := o.pace.pauser()
	// One goroutine sorts the next piece while the other waits for the store.
	pieces := make(chan Piece, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(pieces)
		return o.cut(ctx, head.Commit, ledger.Traits(), pieces)
	})
	group.Go(func() error {
		at := head.Fold
		for piece := range pieces {
			piece.After = at
			if err := ledger.Fold(ctx, head.Epoch, piece); err != nil {
				return err
			}
			at = piece.Next()
			advanced(at)
			pause()
		}
		return nil
	})
	return group.Wait()
}

// cut sends the overlay in sorted pieces, the last of which may be empty.
func (o *overlay) cut(ctx context.Context, through batch.Commit, traits Traits, pieces chan<- Piece) error {
	piece := Piece{Through: through}
	left := room{bytes: o.pace.pieceBytes(), rows: traits.PieceRows}
	send := func() error {
		select {
		case pieces <- piece:
			piece = Piece{Through: through}
			left = room{bytes: o.pace.pieceBytes(), rows: traits.PieceRows}
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for _, table := range o.tableIDs() {
		fill := o.byShard(table)
		if traits.KeyRanges {
			fill = o.byKey(table)
		}
		for {
			if err := fill(&piece, &left); err != nil {
				return err
			}
			if !left.isUsed() {
				break
			}
			if err := send(); err != nil {
				return err
			}
		}
	}
	piece.Last = true
	return send()
}
