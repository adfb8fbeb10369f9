package engine

import (
	"bytes"
	"context"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// recover raises the epoch, and sets up all that follows from the last commit.
func (l *leader) recover(ctx context.Context, seed uint64, full bool) (*epoch, error) {
	head, err := l.fence(ctx)
	if err != nil {
		return nil, err
	}
	journal, err := state.Recover(ctx, l.cfg.Ledger, head, l.program.tables(), l.cfg.CacheBytes)
	if err != nil {
		return nil, err
	}
	if earlier := l.journal.Load(); earlier != nil {
		journal.Succeed(earlier)
	}
	if full { // The next commit would fail before a fold was due.
		if err := journal.FoldAndTrim(ctx, state.Pace{}); err != nil {
			return nil, err
		}
		head = journal.Head()
	}
	history, err := state.ReadHistory(ctx, l.cfg.Ledger, head, seed)
	if err != nil {
		return nil, err
	}
	positions := make([]map[string][]byte, len(l.program.Sources))
	for i, source := range l.program.Sources {
		if positions[i], err = state.ReadPositions(ctx, l.cfg.Ledger, head, source.Name); err != nil {
			return nil, err
		}
	}
	return newEpoch(l.Engine, journal, history, positions)
}

func positionsOf(source string) state.TableID {
	return state.TableID{Kind: state.Positions, Name: source}
}

func (l *leader) fence(ctx context.Context) (state.Head, error) {
	// Look before fencing. A program that does not fit must not oust one that does,
	// and a process that has been replaced must not take the topology back.
	head, err := l.cfg.Ledger.Head(ctx)
	if err != nil {
		return head, err
	}
	if err := head.Admit(l.held); l.held != (batch.Epoch{}) && errors.Is(err, batch.ErrFenced) {
		return head, err
	}
	if _, err := l.program.Catalog.Fit(head); err != nil {
		return head, err
	}
	if head, err = l.cfg.Ledger.Fence(ctx, l.token); err != nil {
		return head, err
	}
	l.held = head.Epoch
	catalog, err := l.program.Catalog.Fit(head)
	if err != nil || bytes.Equal(catalog.Encode(), head.Catalog) {
		return head, err
	}
	for _, table := range l.program.Catalog.Reshaped(head) {
		l.cfg.Logger.Warn("a table's values both lose and gain fields: a field that was only renamed starts from zero, unless a cbor tag gives its old name", "table", table)
	}
	head.Catalog = catalog.Encode()
	return head, l.cfg.Ledger.Alter(ctx, head.Epoch, head.Catalog, nil)
}

// continues reports whether the store still has all that an earlier epoch knew of.
func (e *epoch) continues(earlier *epoch) bool {
	last := earlier.journal.Head().Commit
	return last == e.journal.Head().Commit || e.history.Has(last)
}

// succeed takes over from an earlier epoch, before this one starts.
func (e *epoch) succeed(earlier *epoch) {
	continues := e.continues(earlier)
	if e.reach.follow(earlier.reach, continues); !continues {
		e.cfg.Logger.Warn("the store has lost commits, so their input is read again", "from", earlier.journal.Head().Commit.TxID, "to", e.first-1)
		earlier.journal.Cache().Retire()
	}
}
