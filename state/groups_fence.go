package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
)

// errGroupLost means that a group and the root no longer belong together. Only a restore or a reset mends that.
var errGroupLost = batch.Mark(batch.ErrCorrupt, errors.New("a server has lost confirmed writes"))

// Fence raises the root's epoch, gives that epoch to every group, and takes them back to the root's last commit.
// If a server has lost so much that this cannot be done, it returns the new head with a [batch.ErrCorrupt].
func (g *Grouped) Fence(ctx context.Context, token uint64) (Head, error) {
	for {
		root, err := g.Ledger.Fence(ctx, token)
		if err != nil {
			return root, err
		}
		moved, err := g.settle(ctx, &root)
		if err != nil || !moved { // Moves have raised the epochs of the groups.
			return root, err
		}
	}
}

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
	catalog.Moving = &Moving{Epoch: epoch, Moves: slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return !m.From.InGroups() })}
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

// settle brings the groups into step with the root, and reports whether that took moves.
func (g *Grouped) settle(ctx context.Context, root *Head) (moved bool, _ error) {
	heads, err := g.adopt(ctx, root.Epoch)
	catalog, _ := ReadCatalog(*root) // A damaged one is for the caller to find.
	if err != nil || catalog.Unfinished {
		return false, err
	}
	// Nothing is dropped from any group unless all can go on, so that a server which was only absent can be put back.
	if err := g.each(func(i int, _ Group) error { return g.checkGroup(ctx, i, heads[i], *root) }); err != nil {
		return false, err
	}
	err = g.each(func(i int, group Group) error {
		if heads[i].Commit == root.Commit {
			return nil
		}
		return group.Rewind(ctx, root.Epoch, root.Commit)
	})
	if err != nil {
		return false, err
	}
	// A server that has lost a fold or a trim, but no commit, has broken the order of the cursors.
	if slices.ContainsFunc(heads, func(h Head) bool { return h.Fold.Done < root.Fold.Done || h.Trimmed > root.Fold.Done }) {
		if err := FoldGroups(ctx, g, *root); err != nil {
			return false, err
		}
		if err := Fold(ctx, g.Ledger, *root, Pace{}, func(to Cursor) { root.Fold = to }); err != nil {
			return false, err
		}
	}
	if catalog.Moving == nil {
		return false, nil
	}
	return true, g.finishMoves(ctx, *root, catalog, heads)
}

// adopt gives every group an epoch of the root. It reads their epochs, then confirms the root's, and then replaces
// each only if it is unchanged. So a process that stalls here cannot take a group from its successor, even if the
// root goes back in time and repeats a count.
func (g *Grouped) adopt(ctx context.Context, epoch batch.Epoch) ([]Head, error) {
	heads, err := g.heads(ctx)
	if err != nil {
		return nil, err
	}
	root, err := g.Head(ctx)
	if err != nil {
		return nil, err
	}
	if err := root.Admit(epoch); err != nil {
		return nil, err
	}
	return heads, g.each(func(i int, group Group) (err error) {
		heads[i], err = group.Adopt(ctx, heads[i].Epoch, epoch)
		return err
	})
}

// checkGroup says why a group cannot be taken back to the root's last commit, if it cannot.
func (g *Grouped) checkGroup(ctx context.Context, i int, head, root Head) error {
	last := root.Commit
	if err := apart(i, head, last.TxID, last.TxID); err != nil {
		return err
	}
	var has batch.Commit
	switch last.TxID {
	case head.Commit.TxID:
		has = head.Commit
	case head.Fold.Begun:
		has = batch.Commit{TxID: head.Fold.Begun, ID: head.Fold.ID}
	default:
		entries, err := g.Groups[i].Entries(ctx, last.TxID, 1)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			return missingEntry(ctx, g.Groups[i], last.TxID)
		}
		has = entries[0].Commit
	}
	if has != last {
		return lost("group %d has %s, and the root has %s", i, has, last)
	}
	return nil
}

// apart says if a group's head shows that it or the root has lost commits. before and after are the root's last
// txid, as read before and after that head.
func apart(i int, head Head, before, after batch.TxID) error {
	switch {
	case head.Commit.TxID < before:
		return lost("group %d is at txid %d, and txid %d is committed", i, head.Commit.TxID, before)
	case head.Fold.Begun > after:
		return lost("the root is at txid %d, and group %d has folded txid %d", after, i, head.Fold.Begun)
	}
	return nil
}

// groupsTogether is for readers, which take no epoch. It fails if a group and the root no longer belong together,
// since reading again would not help. root is a head that has just been read.
func groupsTogether(ctx context.Context, ledger Ledger, root Head) error {
	g, ok := ledger.(*Grouped)
	if catalog, _ := ReadCatalog(root); !ok || catalog.Unfinished {
		return nil
	}
	heads, err := g.heads(ctx)
	if err != nil {
		return err
	}
	after, err := g.Head(ctx)
	// A restore changes the catalog before it empties the groups, and the reader notices that by itself.
	if err != nil || after.Epoch != root.Epoch || !bytes.Equal(after.Catalog, root.Catalog) {
		return err
	}
	for i, head := range heads {
		if err := apart(i, head, root.Commit.TxID, after.Commit.TxID); err != nil {
			return err
		}
	}
	return nil
}

func (g *Grouped) heads(ctx context.Context) ([]Head, error) {
	heads := make([]Head, len(g.Groups))
	return heads, g.each(func(i int, group Group) (err error) {
		heads[i], err = group.Head(ctx)
		return err
	})
}

func lost(format string, args ...any) error {
	return batch.Errorf(errGroupLost, "a server of the store has lost confirmed writes (%s), and the others cannot go back with it: "+
		"run `tine state restore`, or `tine state reset` to compute everything again", fmt.Sprintf(format, args...))
}

// FoldGroups folds the groups of a ledger up to the last commit of its head, one at a time. The root is not folded.
func FoldGroups(ctx context.Context, ledger Ledger, root Head) error {
	_, groups := Split(ledger)
	for _, group := range groups {
		head, err := group.Head(ctx)
		if err != nil {
			return err
		}
		err = Fold(ctx, group, Head{Epoch: root.Epoch, Commit: root.Commit, Fold: head.Fold}, Pace{}, func(Cursor) {})
		if err != nil {
			return err
		}
	}
	return nil
}

// Moving is moves that the root of a [Grouped] ledger has made, and that some groups may have yet to make.
type Moving struct {
	// Epoch identifies them. A group keeps it in place of a catalog, once it has made them.
	Epoch batch.Epoch `json:"epoch"`
	Moves []Move      `json:"moves"`
}

var errMoving = batch.Errorf(batch.ErrMismatch,
	"a rename or a drop in this topology has not finished: wait for it, or start the topology, which finishes it")

func (g *Grouped) finishMoves(ctx context.Context, root Head, catalog Catalog, heads []Head) error {
	done := fmt.Appendf(nil, "moved in epoch %d-%x", catalog.Moving.Epoch.Count, catalog.Moving.Epoch.Token)
	err := g.each(func(i int, group Group) error {
		if bytes.Equal(heads[i].Catalog, done) {
			return nil
		}
		if heads[i].Trimmed < root.Commit.TxID { // A trim has ended after the root.
			if err := group.Trim(ctx, root.Epoch, root.Commit); err != nil {
				return err
			}
		}
		return group.Alter(ctx, root.Epoch, done, catalog.Moving.Moves)
	})
	if err != nil {
		return err
	}
	catalog.Moving = nil
	return g.Ledger.Alter(ctx, root.Epoch, catalog.Encode(), nil)
}
