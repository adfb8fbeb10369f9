// Package cuttest interrupts a command that changes a store, as the death of its process would.
package cuttest

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// ErrCut is the error of each write after the cut.
var ErrCut = errors.New("the process has died")

// Store takes some writes, to the root and the groups together, and then no more.
type Store struct {
	state.Store
	// PieceRows, if set, is the most rows in one write, so that a small table takes several.
	PieceRows int
	left      *atomic.Int64
	onCut     *atomic.Pointer[func()]
}

// After returns a store that takes so many writes.
func After(store state.Store, writes int) Store {
	s := Store{Store: store, left: &atomic.Int64{}, onCut: &atomic.Pointer[func()]{}}
	s.CutAfter(writes)
	return s
}

// CutAfter lets so many writes through, from now on.
func (s Store) CutAfter(writes int) { s.left.Store(int64(writes)) }

// OnCut has a function called for each write that is refused.
func (s Store) OnCut(f func()) { s.onCut.Store(&f) }

// Ledger returns one whose writes count.
func (s Store) Ledger(topology string) state.Ledger { return s.wrap(s.Store.Ledger(topology)) }

func (s Store) wrap(ledger state.Ledger) state.Ledger {
	root, groups := state.Split(ledger)
	if groups == nil {
		return cutLedger{root, s}
	}
	whole := &state.Grouped{Ledger: cutLedger{root, s}}
	for _, group := range groups {
		whole.Groups = append(whole.Groups, cutGroup{cutLedger{group, s}, group})
	}
	return whole
}

func (s Store) write(do func() error) error {
	if s.left.Add(-1) >= 0 {
		return do()
	}
	if f := s.onCut.Load(); f != nil {
		(*f)()
	}
	return ErrCut
}

type cutLedger struct {
	state.Ledger
	store Store
}

func (l cutLedger) Head(ctx context.Context) (state.Head, error) {
	head, err := l.Ledger.Head(ctx)
	if other, ok := errors.AsType[*state.GroupsError](err); ok {
		other.Stored = l.store.wrap(other.Stored)
	}
	return head, err
}

func (l cutLedger) Traits() state.Traits {
	traits := l.Ledger.Traits()
	traits.PieceRows = cmp.Or(l.store.PieceRows, traits.PieceRows)
	return traits
}

func (l cutLedger) Fence(ctx context.Context, token uint64) (head state.Head, err error) {
	err = l.store.write(func() error {
		head, err = l.Ledger.Fence(ctx, token)
		return err
	})
	return head, err
}

func (l cutLedger) Append(ctx context.Context, e batch.Epoch, parent batch.Commit, entry state.Entry) error {
	return l.store.write(func() error { return l.Ledger.Append(ctx, e, parent, entry) })
}

func (l cutLedger) Fold(ctx context.Context, e batch.Epoch, piece state.Piece) error {
	return l.store.write(func() error { return l.Ledger.Fold(ctx, e, piece) })
}

func (l cutLedger) Put(ctx context.Context, e batch.Epoch, on state.Basis, changes []state.Change) error {
	return l.store.write(func() error { return l.Ledger.Put(ctx, e, on, changes) })
}

func (l cutLedger) Trim(ctx context.Context, e batch.Epoch, through batch.Commit) error {
	return l.store.write(func() error { return l.Ledger.Trim(ctx, e, through) })
}

func (l cutLedger) Alter(ctx context.Context, e batch.Epoch, catalog []byte, moves []state.Move) error {
	return l.store.write(func() error { return l.Ledger.Alter(ctx, e, catalog, moves) })
}

func (l cutLedger) Reset(
	ctx context.Context, e batch.Epoch, base batch.Commit, marks map[string]batch.Commit, keep ...state.TableID,
) error {
	return l.store.write(func() error { return l.Ledger.Reset(ctx, e, base, marks, keep...) })
}

type cutGroup struct {
	cutLedger
	group state.Group
}

func (g cutGroup) Adopt(ctx context.Context, from, to batch.Epoch) (head state.Head, err error) {
	err = g.store.write(func() error {
		head, err = g.group.Adopt(ctx, from, to)
		return err
	})
	return head, err
}

func (g cutGroup) Rewind(ctx context.Context, e batch.Epoch, to batch.Commit) error {
	return g.store.write(func() error { return g.group.Rewind(ctx, e, to) })
}

func (g cutGroup) Size(ctx context.Context) (int64, error) { return g.group.Size(ctx) }
