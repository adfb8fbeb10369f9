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
	pause := pace.pauser()
	overlay.pace = pace
	err := ReadJournal(ctx, ledger, head.Fold.Done, head.Commit, func(_ Entry, changes []Change) {
		overlay.addAll(changes, isFolded)
		pause()
	})
	if err != nil {
		return err
	}
	// One goroutine sorts the next piece while the other waits for the store.
	pieces := make(chan Piece, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(pieces)
		return overlay.cut(ctx, head.Commit, pace, ledger.Traits(), pieces)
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
func (o *overlay) cut(ctx context.Context, through batch.Commit, pace Pace, traits Traits, pieces chan<- Piece) error {
	piece := Piece{Through: through}
	left := room{bytes: pace.pieceBytes(), rows: traits.PieceRows}
	send := func() error {
		select {
		case pieces <- piece:
			piece = Piece{Through: through}
			left = room{bytes: pace.pieceBytes(), rows: traits.PieceRows}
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
		for fill(&piece, &left); left.isUsed(); fill(&piece, &left) {
			if err := send(); err != nil {
				return err
			}
		}
	}
	piece.Last = true
	return send()
}
