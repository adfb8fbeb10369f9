package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
)

// A rename, a drop and a restore change the tables of every group, and make no commit. So each leaves a new stamp in
// the root's catalog, and in each group in place of a catalog. Stamps that differ show a server that has lost the change.

func stampOf(epoch batch.Epoch) string { return fmt.Sprintf("%d-%x", epoch.Count, epoch.Token) }

func (c Catalog) checkStamp(i int, group Head) error {
	switch has := string(group.Catalog); {
	case has == c.Stamp:
	case c.Moving == nil || has != c.Moving.From:
		return lost("a rename, a drop or a restore is missing from group %d or from the root", i)
	case i < len(c.Moving.Pieces) && group.Fold.Pieces < c.Moving.Pieces[i]:
		return lost("group %d lacks rows that a migration or a rename was about to put in place", i)
	}
	return nil
}

// stampGroups gives a ledger's groups a new stamp, and returns it. That is empty if there are none.
func stampGroups(ctx context.Context, ledger Ledger, epoch batch.Epoch) (string, error) {
	g, ok := ledger.(*Grouped)
	if !ok {
		return "", nil
	}
	stamp := stampOf(epoch)
	return stamp, g.each(func(_ int, group Group) error { return group.Alter(ctx, epoch, []byte(stamp), nil) })
}

// Moving is moves that the root of a [Grouped] ledger has made, and that some groups may have yet to make.
type Moving struct {
	// From is the stamp of those groups.
	From  string `json:"from"`
	Moves []Move `json:"moves"`
	// Pieces has the count of each group's cursor. One that is found with fewer has lost rows of the tables that move.
	Pieces []uint64 `json:"pieces"`
}

var errMoving = batch.Errorf(batch.ErrMismatch,
	"a rename or a drop in this topology has not finished: wait for it, or start the topology, which finishes it")

// Alter notes the moves in the catalog until every group has made them, so that the next Fence can finish them.
// After moves, take a new epoch.
func (g *Grouped) Alter(ctx context.Context, epoch batch.Epoch, encoded []byte, moves []Move) error {
	if len(moves) == 0 {
		return g.Ledger.Alter(ctx, epoch, encoded, nil)
	}
	catalog, err := ReadCatalog(Head{Catalog: encoded})
	if err != nil {
		return err
	}
	catalog.Moving = &Moving{From: catalog.Stamp}
	catalog.Moving.Moves = slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return !m.From.InGroups() })
	if catalog.Moving.Pieces, err = g.countPieces(ctx, epoch); err != nil {
		return err
	}
	catalog.Stamp = stampOf(epoch)
	if err := g.Ledger.Alter(ctx, epoch, catalog.Encode(), moves); err != nil {
		return err
	}
	root, err := g.Head(ctx)
	if err != nil {
		return err
	}
	epoch.Count++
	if err := root.Admit(epoch); err != nil {
		return err
	}
	_, err = g.settle(ctx, &root)
	return err
}

// countPieces fails unless each group is in the epoch, and so has all that came before it.
func (g *Grouped) countPieces(ctx context.Context, epoch batch.Epoch) ([]uint64, error) {
	pieces := make([]uint64, len(g.Groups))
	return pieces, g.each(func(i int, group Group) error {
		head, err := group.Head(ctx)
		if err != nil {
			return err
		}
		pieces[i] = head.Fold.Pieces
		return head.Admit(epoch)
	})
}

func (g *Grouped) finishMoves(ctx context.Context, root Head, catalog Catalog, heads []Head) error {
	err := g.each(func(i int, group Group) error {
		if string(heads[i].Catalog) == catalog.Stamp {
			return nil
		}
		return group.Alter(ctx, root.Epoch, []byte(catalog.Stamp), catalog.Moving.Moves)
	})
	if err != nil {
		return err
	}
	catalog.Moving = nil
	return g.Ledger.Alter(ctx, root.Epoch, catalog.Encode(), nil)
}
