package engine

import (
	"bytes"
	"context"
	"errors"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

type recovered struct {
	epoch  *epoch
	missed []unreported
	err    error
}

// beginRecovery recovers beside the leader's loop.
func (l *leader) beginRecovery(ctx context.Context, lay layout) chan recovered {
	done, previous, caution := make(chan recovered, 1), l.epoch, l.caution
	token := l.cfg.Random()<<32 | uint64(l.token)
	seed, full := l.cfg.Random(), errors.Is(l.machine.Status().Trouble, state.ErrFull)
	go func() {
		previous.await()
		e, unfolded, err := l.recover(ctx, previous, lay, token, seed, full)
		if err != nil {
			done <- recovered{err: err}
			return
		}
		r := recovered{epoch: e}
		e.caution = caution
		if !e.noteLoss() && previous != nil {
			r.missed = l.feed.missed(ctx, e.journal)
		}
		if r.err = e.enlist(unfolded); r.err != nil {
			e.cancel()
			e.await()
		}
		done <- r
	}()
	return done
}

// recover raises the epoch, and sets up all that follows from the last commit.
func (l *leader) recover(ctx context.Context, previous *epoch, lay layout, token, seed uint64, full bool) (*epoch, []state.Change, error) {
	fencing, fenced := context.WithCancel(ctx)
	_, store := l.meters.store.Watch(fencing)
	store.Start()
	head, err := l.fence(ctx, token)
	if err == nil {
		head, err = previous.storeSightings(ctx, head)
	}
	if fenced(); err != nil {
		return nil, nil, err
	}
	j, unfolded, err := journal.Recover(ctx, l.cfg.Ledger, head, l.program.tables()...)
	if err != nil {
		return nil, nil, err
	}
	if s := l.shift.Load(); s != nil && s.journal != nil {
		j.Succeed(s.journal)
	}
	if full { // The next commit would fail before a fold was due.
		if err := j.FoldAndTrim(ctx, state.Pace{}); err != nil {
			return nil, nil, err
		}
		head = j.Head()
	}
	history, err := journal.ReadHistory(ctx, l.cfg.Ledger, head, seed)
	if err != nil {
		return nil, nil, err
	}
	positions := make([]map[string][]byte, len(l.program.Sources))
	for i, source := range l.program.Sources {
		if positions[i], err = state.ReadPositions(ctx, l.cfg.Ledger, head, source.Name); err != nil {
			return nil, nil, err
		}
	}
	e, err := newEpoch(ctx, l, lay, j, history, positions)
	return e, unfolded, err
}

func positionsOf(source string) state.TableID {
	return state.TableID{Kind: state.Positions, Name: source}
}

func (l *leader) fence(ctx context.Context, token uint64) (state.Head, error) {
	// Look before fencing. A program that does not fit must not oust one that does,
	// and a process that has been replaced must not take the topology back.
	head, err := l.cfg.Ledger.Head(ctx)
	if err != nil {
		return head, err
	}
	if err := head.Admit(l.held); l.held != (batch.Epoch{}) && errors.Is(err, batch.ErrFenced) {
		return head, err
	}
	if catalog, err := l.program.Catalog.Fit(head); err != nil {
		return head, err
	} else if catalog.Paused && l.cfg.Drain && l.held == (batch.Epoch{}) && !l.clustered() {
		return head, batch.Errorf(batch.ErrInvalid, "the topology is paused, so a drain would never end: run `tine resume %s`", l.cfg.Target)
	}
	if head, err = l.cfg.Ledger.Fence(ctx, token); err != nil {
		return head, err
	}
	l.held = head.Epoch
	catalog, err := l.program.Catalog.Fit(head)
	if err != nil || bytes.Equal(catalog.Encode(), head.Catalog) {
		return head, err
	}
	head.Catalog = catalog.Encode()
	return head, l.cfg.Ledger.Alter(ctx, head.Epoch, head.Catalog, nil)
}

// noteLoss reports whether the store has lost commits that this worker knew of.
func (e *epoch) noteLoss() bool {
	var last batch.Commit
	e.reached, last = e.known.lostFrom(e.journal.Head().Commit, e.history)
	if last.TxID > 0 {
		e.cfg.Logger.Warn("the store has lost commits, so their input is read again", "from", last.TxID, "to", e.first-1)
		e.annals.lost(last.TxID, e.first-1)
	}
	return last.TxID > 0
}
