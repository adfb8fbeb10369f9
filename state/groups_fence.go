package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tine/tine/batch"
)

// errGroupsDamaged marks the damage that a Fence finds once every group has its epoch. A restore or a reset can go on from there.
var errGroupsDamaged = errors.New("the groups are damaged")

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

// settle gives the groups the root's epoch and brings them into step with it. It reports whether that took moves.
func (g *Grouped) settle(ctx context.Context, root *Head) (moved bool, _ error) {
	heads, err := g.adopt(ctx, root.Epoch)
	if err != nil {
		return false, err
	}
	catalog, err := ReadCatalog(*root)
	if err == nil && !catalog.Unfinished {
		err = g.align(ctx, root, catalog, heads)
	}
	if err == nil && catalog.Moving != nil {
		moved = true
		err = g.finishMoves(ctx, *root, catalog, heads)
	}
	if errors.Is(err, batch.ErrCorrupt) {
		err = batch.Mark(errGroupsDamaged, err)
	}
	return moved, err
}

// align finishes or undoes whatever the last epoch had done to only some of the ledgers.
func (g *Grouped) align(ctx context.Context, root *Head, catalog Catalog, heads []Head) error {
	// Nothing is dropped from any group unless all can go on, so that a server which was only absent can be put back.
	err := g.each(func(i int, _ Group) error {
		return cmp.Or(g.checkGroup(ctx, i, heads[i], *root), catalog.checkStamp(i, heads[i]))
	})
	if err != nil {
		return err
	}
	err = g.each(func(i int, group Group) error {
		if heads[i].Commit == root.Commit {
			return nil
		}
		return group.Rewind(ctx, root.Epoch, root.Commit)
	})
	if err != nil {
		return err
	}
	// A server that has lost a fold or a trim, but no commit, has broken the order of the cursors.
	if slices.ContainsFunc(heads, func(h Head) bool { return h.Fold.Done < root.Fold.Done || h.Trimmed > root.Fold.Done }) {
		if err := FoldGroups(ctx, g, *root); err != nil {
			return err
		}
		if err := Fold(ctx, g.Ledger, *root, Pace{}, func(to Cursor) { root.Fold = to }); err != nil {
			return err
		}
	}
	return g.each(func(i int, group Group) error {
		if heads[i].Trimmed >= root.Trimmed {
			return nil
		}
		through, err := commitAt(ctx, group, root.Trimmed)
		if err != nil {
			return err
		}
		return group.Trim(ctx, root.Epoch, through)
	})
}

// commitAt returns the commit of a txid that a journal should hold.
func commitAt(ctx context.Context, ledger Ledger, txid batch.TxID) (batch.Commit, error) {
	entries, err := ledger.Entries(ctx, txid, 1)
	switch {
	case err != nil:
		return batch.Commit{}, err
	case len(entries) == 0:
		return batch.Commit{}, missingEntry(ctx, ledger, txid)
	}
	return entries[0].Commit, nil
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
		var err error
		if has, err = commitAt(ctx, g.Groups[i], last.TxID); err != nil {
			return err
		}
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
	catalog, _ := ReadCatalog(root)
	if !ok || catalog.Unfinished {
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
		if err := cmp.Or(apart(i, head, root.Commit.TxID, after.Commit.TxID), catalog.checkStamp(i, head)); err != nil {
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
	return batch.Errorf(batch.ErrCorrupt, "a server of the store has lost confirmed writes (%s), and the others cannot go back with it: "+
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
