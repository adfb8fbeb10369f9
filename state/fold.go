package state

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
)

// Fold merges all that is committed into the tables, and lets the cache evict
// it. A fold that fails part-way does no harm: the journal still overlays
// whatever it wrote.
func (j *Journal) Fold(ctx context.Context, pace Pace) error {
	head := j.Head()
	if head.Fold.Done == head.Commit.TxID {
		return nil
	}
	j.awaitScans(ctx, head.Commit.TxID, pace.Patience)
	overlay, rest := newOverlay(), pace.breaks()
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
		return overlay.cut(ctx, head.Commit, pace, pieces)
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
	if err := group.Wait(); err != nil {
		return err
	}
	j.cache.release(head.Commit.TxID)
	return nil
}

func (j *Journal) advance(to Cursor) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.head.Fold = to
}

// cut sends the overlay in sorted pieces, the last of which may be empty.
func (o *overlay) cut(ctx context.Context, through batch.Commit, pace Pace, pieces chan<- Piece) error {
	piece, room := Piece{Through: through}, pace.pieceBytes()
	send := func() error {
		select {
		case pieces <- piece:
			piece, room = Piece{Through: through}, pace.pieceBytes()
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for _, table := range o.tableIDs() {
		for shard := range batch.Shards {
			for rows := sorted(o.take(table, shard)); len(rows) > 0; {
				n := rows.boundary(room)
				piece.Changes = append(piece.Changes, Change{Table: table, Shard: batch.Shard(shard), Rows: rows[:n]})
				if rows, room = rows[n:], room-n; room <= 0 {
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

// boundary returns the first end of a row at or after n, or the end of all.
func (r Rows) boundary(n int) int {
	if n >= len(r) {
		return len(r)
	}
	at := 0
	for at < n {
		_, _, size := r[at:].First()
		at += size
	}
	return at
}

// trimBytes bounds how long a commit can wait behind a trim.
const trimBytes = 32 << 20

// Trim drops the entries that are folded and delivered.
func (j *Journal) Trim(ctx context.Context) error {
	j.mu.Lock()
	epoch, spent, start := j.head.Epoch, j.entries[:j.spent()], j.trimmed
	j.mu.Unlock()
	for i, last := range spent {
		if i < len(spent)-1 && last.end-start < trimBytes {
			continue
		}
		if err := j.ledger.Trim(ctx, epoch, last.commit); err != nil {
			return err
		}
		j.mu.Lock()
		j.entries = j.entries[last.commit.TxID-j.head.Trimmed:]
		j.head.Trimmed, j.trimmed, start = last.commit.TxID, last.end, last.end
		j.mu.Unlock()
	}
	return nil
}
