package journal

import (
	"context"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// Fold merges all published commits into the tables. After that, caches may evict their values.
func (j *Journal) Fold(ctx context.Context, pace state.Pace) error {
	return j.FoldAfter(ctx, pace, func(context.Context, batch.Commit) error { return nil })
}

// FoldAfter is [Journal.Fold] for a root. foldGroups must first fold every group up to the commit that it is given.
func (j *Journal) FoldAfter(ctx context.Context, pace state.Pace, foldGroups func(context.Context, batch.Commit) error) error {
	head := j.Head()
	if head.Fold.Done == head.Commit.TxID {
		return nil
	}
	j.awaitScans(ctx, head.Commit.TxID, pace.Patience)
	if err := foldGroups(ctx, head.Commit); err != nil {
		return err
	}
	if unfolded, release := j.unfolded(head); unfolded != nil {
		defer release()
		return unfolded.Fold(ctx, j.ledger, head, pace, j.advance)
	}
	return state.Fold(ctx, j.ledger, head, pace, j.advance)
}

// FoldAndTrim leaves in the journal only what a sink or a hold still needs.
func (j *Journal) FoldAndTrim(ctx context.Context, pace state.Pace) error {
	if err := j.Fold(ctx, pace); err != nil {
		return err
	}
	return j.Trim(ctx)
}

func (j *Journal) advance(to state.Cursor) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if to.Done > j.head.Fold.Done {
		j.memory.dropFolded(to.Done)
	}
	j.head.Fold = to
}

// These bound how long a commit can wait behind a trim.
const trimBytes, trimEntries = 32 << 20, 1000

// Trim drops the entries that are folded and delivered, unless the ledger is under a hold.
func (j *Journal) Trim(ctx context.Context) error {
	j.mu.Lock()
	epoch := j.head.Epoch
	trimmable := j.entries[:j.trimmable()]
	start := j.trimmed
	j.mu.Unlock()
	for i, last := range trimmable {
		if i < len(trimmable)-1 && last.end-start < trimBytes && (i+1)%trimEntries != 0 {
			continue
		}
		if err := j.whole.Trim(ctx, epoch, last.commit); errors.Is(err, state.ErrHeld) {
			return nil
		} else if err != nil {
			return err
		}
		j.mu.Lock()
		j.entries = j.entries[last.commit.TxID-j.head.Trimmed:]
		j.head.Trimmed = last.commit.TxID
		j.trimmed = last.end
		start = last.end
		j.mu.Unlock()
	}
	return nil
}
