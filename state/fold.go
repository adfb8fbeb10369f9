package state

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
)

// FoldAndTrim leaves in the journal only what a sink or a hold still needs.
func (j *Journal) FoldAndTrim(ctx context.Context, pace Pace) error {
	if err := j.Fold(ctx, pace); err != nil {
		return err
	}
	return j.Trim(ctx)
}

// Fold merges all that is committed into the tables, after which caches may
// evict it. A fold that fails part-way does no harm: the journal still overlays
// whatever it wrote.
func (j *Journal) Fold(ctx context.Context, pace Pace) error {
	head := j.Head()
	if head.Fold.Done == head.Commit.TxID {
		return nil
	}
	j.awaitScans(ctx, head.Commit.TxID, pace.Patience)
	overlay, rest := newOverlay(), pace.breaks()
	overlay.pace = pace
	err := readJournal(ctx, j.ledger, head.Fold.Done, head.Commit, func(_ Entry, changes []Change) {
		overlay.addAll(changes, isFolded)
		rest()
	})
	if err != nil {
		return err
	}
	// One goroutine sorts the next piece while the other waits for the store.
	pieces := make(chan Piece, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(pieces)
		return overlay.cut(ctx, head.Commit, pace, j.ledger.Traits().PieceRows, pieces)
	})
	group.Go(func() error {
		for piece := range pieces {
			piece.After = j.Head().Fold
			if err := j.ledger.Fold(ctx, head.Epoch, piece); err != nil {
				return err
			}
			j.advance(piece.Next())
			rest()
		}
		return nil
	})
	return group.Wait()
}

func (j *Journal) advance(to Cursor) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.head.Fold = to
}

// cut sends the overlay in sorted pieces, the last of which may be empty.
func (o *overlay) cut(ctx context.Context, through batch.Commit, pace Pace, mostRows int, pieces chan<- Piece) error {
	piece, room, count := Piece{Through: through}, pace.pieceBytes(), 0
	send := func() error {
		select {
		case pieces <- piece:
			piece, room, count = Piece{Through: through}, pace.pieceBytes(), 0
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for _, table := range o.tableIDs() {
		for shard := range batch.Shards {
			for rows := sorted(o.take(table, shard)); len(rows) > 0; {
				n, taken := rows.boundary(room, mostRows-count)
				piece.Changes = append(piece.Changes, Change{Table: table, Shard: batch.Shard(shard), Rows: rows[:n]})
				if rows, room, count = rows[n:], room-n, count+taken; room <= 0 || count == mostRows {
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

// boundary returns the end and the number of the first rows that reach a size or a count.
func (r Rows) boundary(size, most int) (end, count int) {
	for ; end < min(size, len(r)) && count < most; count++ {
		_, _, n := r[end:].First()
		end += n
	}
	return end, count
}

// These bound how long a commit can wait behind a trim.
const trimBytes, trimEntries = 32 << 20, 1000

// Trim drops the entries that are folded and delivered, unless the ledger is under a hold.
func (j *Journal) Trim(ctx context.Context) error {
	j.mu.Lock()
	epoch, spent, start := j.head.Epoch, j.entries[:j.spent()], j.trimmed
	j.mu.Unlock()
	for i, last := range spent {
		if i < len(spent)-1 && last.end-start < trimBytes && (i+1)%trimEntries != 0 {
			continue
		}
		if err := j.ledger.Trim(ctx, epoch, last.commit); errors.Is(err, ErrHeld) {
			return nil
		} else if err != nil {
			return err
		}
		j.mu.Lock()
		j.entries = j.entries[last.commit.TxID-j.head.Trimmed:]
		j.head.Trimmed, j.trimmed, start = last.commit.TxID, last.end, last.end
		j.mu.Unlock()
	}
	return nil
}
