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
		return overlay.cut(ctx, head.Commit, pace, ledger.Traits().PieceRows, pieces)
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
func (o *overlay) cut(ctx context.Context, through batch.Commit, pace Pace, maxRows int, pieces chan<- Piece) error {
	piece := Piece{Through: through}
	room := pace.pieceBytes()
	count := 0
	send := func() error {
		select {
		case pieces <- piece:
			piece = Piece{Through: through}
			room = pace.pieceBytes()
			count = 0
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for _, table := range o.tableIDs() {
		for shard := range batch.Shards {
			for rows := sorted(o.take(table, shard)); len(rows) > 0; {
				n, taken := rows.boundary(room, maxRows-count)
				piece.Changes = append(piece.Changes, Change{Table: table, Shard: batch.Shard(shard), Rows: rows[:n]})
				rows = rows[n:]
				room -= n
				count += taken
				if room <= 0 || count == maxRows {
					if err := send(); err != nil {
						return err
					}
				}
			}
		}
	}
	piece.Last = true
	return send()
}

// boundary takes rows from the start until they reach size bytes or number limit, and returns their end and count.
func (r Rows) boundary(size, limit int) (end, count int) {
	for ; end < min(size, len(r)) && count < limit; count++ {
		_, _, n := r[end:].First()
		end += n
	}
	return end, count
}
