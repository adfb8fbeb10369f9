package state

import (
	"bytes"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/keymap"
	"github.com/tine/tine/internal/wait"
)

// Grouped is a ledger whose shards fall into groups, each of which may be on another server.
//
// Each group is a ledger of its own, with the rows of its shards. The root has everything else: the commit that
// counts, positions, clocks, output, inboxes and the catalog. A commit is a part in every group's journal, even an
// empty one, and then an entry in the root's. That last write decides, and [Grouped.Fence] drops the parts that
// came without it.
//
// Folds go through the groups before the root, and trims through the root before the groups. So for any group:
//
//	group.Trimmed <= root.Trimmed <= root.Fold.Done <= group.Fold.Done <= root.Commit <= group.Commit
//
// The root's head therefore stands for the whole: every group's journal has all that follows its cursor.
//
// The methods here make the whole look like one [Ledger], for backups, checks and the like. They are atomic
// within each group, and not across them. A running topology has each group written and folded by its owner.
type Grouped struct {
	// Ledger is the root.
	Ledger
	Groups []Group

	folding wait.Lock
	// As the last piece that was written here has left them: the root's epoch and cursor, and the groups' cursors, where known.
	epoch   batch.Epoch
	cursor  Cursor
	cursors []*Cursor
}

// Group is the ledger of a group of shards.
//
// Besides what any [Ledger] owes, Adopt and the last piece of a group's fold must be as durable as an Append, and
// so must a Trim of the root.
type Group interface {
	Ledger
	// Adopt replaces the epoch, if it is from now. Otherwise it fails with [ErrDiverged]. It returns the new head.
	Adopt(ctx context.Context, from, to batch.Epoch) (Head, error)
	// Rewind drops the entries after a commit: see [Head.Rewind].
	Rewind(ctx context.Context, epoch batch.Epoch, to batch.Commit) error
	// Size returns about how many bytes the tables take.
	Size(ctx context.Context) (int64, error)
}

// GroupsError is the [batch.ErrMismatch] of a ledger that was opened with another number of groups than its topology has.
type GroupsError struct {
	// Stored is the same ledger, opened with the right number. A Reset of it to no commit lets it take any number.
	Stored Ledger
	Err    error
}

func (e *GroupsError) Error() string { return e.Err.Error() }
func (e *GroupsError) Unwrap() error { return e.Err }

// Split returns the root of a ledger, and its groups. One that is not [Grouped] is its own root, and has none.
func Split(ledger Ledger) (root Ledger, groups []Group) {
	if g, ok := ledger.(*Grouped); ok {
		return g.Ledger, g.Groups
	}
	return ledger, nil
}

// GroupOf returns the group of a shard. A group is a range of shards.
func GroupOf(shard batch.Shard, groups int) int { return int(shard) * groups / batch.Shards }

// InGroups reports whether a table's rows are kept by the groups, if there are any, and not by the root.
func (t TableID) InGroups() bool { return t.Kind == Values || t.Kind == Timers || t.Kind == Pages }

// Divide sorts changes into those of the root, and those of each group.
func Divide(changes []Change, groups int) (root []Change, parts [][]Change) {
	parts = make([][]Change, groups)
	for _, c := range changes {
		if c.Table.InGroups() {
			i := GroupOf(c.Shard, groups)
			parts[i] = append(parts[i], c)
		} else {
			root = append(root, c)
		}
	}
	return root, parts
}

// groupsAtOnce bounds the calls that are under way, and so the connections that they need.
const groupsAtOnce = 16

// each makes a call for every group. A failure does not cancel the others, so that it is the error that is returned.
func (g *Grouped) each(call func(i int, group Group) error) error {
	var calls errgroup.Group
	calls.SetLimit(groupsAtOnce)
	for i, group := range g.Groups {
		calls.Go(func() error { return call(i, group) })
	}
	return calls.Wait()
}

// Append writes the parts, and then the root's entry.
func (g *Grouped) Append(ctx context.Context, epoch batch.Epoch, parent batch.Commit, entry Entry) error {
	changes, err := entry.changes()
	if err != nil {
		return err
	}
	root, parts := Divide(changes, len(g.Groups))
	err = g.each(func(i int, group Group) error {
		return group.Append(ctx, epoch, parent, NewEntry(nil, entry.Commit, parts[i]))
	})
	if err != nil {
		return err
	}
	return g.Ledger.Append(ctx, epoch, parent, NewEntry(nil, entry.Commit, root))
}

// Entries joins the root's entries with their parts. It ends before one that lacks a part.
func (g *Grouped) Entries(ctx context.Context, from batch.TxID, maxBytes int) (joined []Entry, _ error) {
	share := max(1, maxBytes/len(g.Groups))
	roots, err := g.Ledger.Entries(ctx, from, share)
	if err != nil || len(roots) == 0 {
		return nil, err
	}
	parts := make([][]Entry, len(g.Groups))
	err = g.each(func(i int, group Group) (err error) {
		parts[i], err = group.Entries(ctx, from, share)
		return err
	})
	if err != nil {
		return nil, err
	}
	for n, root := range roots {
		var all []Change
		for _, entries := range append(parts, roots) {
			if n >= len(entries) || entries[n].Commit != root.Commit {
				return joined, nil
			}
			changes, err := entries[n].changes()
			if err != nil {
				return nil, err
			}
			all = append(all, changes...)
		}
		joined = append(joined, NewEntry(nil, root.Commit, all))
	}
	return joined, nil
}

// Fold writes a piece to the groups, each over its own cursor, and then to the root. A group's cursor is read only
// for its first piece, so that it refuses the next if it has lost one.
func (g *Grouped) Fold(ctx context.Context, epoch batch.Epoch, piece Piece) error {
	g.folding.Lock()
	defer g.folding.Unlock()
	if g.epoch != epoch || g.cursor != piece.After {
		g.cursors = make([]*Cursor, len(g.Groups))
	}
	g.epoch = epoch
	g.cursor = piece.Next()

	root, parts := Divide(piece.Changes, len(g.Groups))
	err := g.each(func(i int, group Group) error {
		if len(parts[i]) == 0 && !piece.Last {
			return nil
		}
		if g.cursors[i] == nil {
			head, err := group.Head(ctx)
			if err != nil {
				return err
			}
			g.cursors[i] = &head.Fold
		}
		part := piece
		part.After = *g.cursors[i]
		part.Changes = parts[i]
		if err := group.Fold(ctx, epoch, part); err != nil {
			return err
		}
		g.cursors[i] = new(part.Next())
		return nil
	})
	if err != nil {
		return err
	}
	piece.Changes = root
	return g.Ledger.Fold(ctx, epoch, piece)
}

// checkPieces returns [ErrDiverged] if a group no longer has the last piece that [Grouped.Fold] gave it in an epoch.
func (g *Grouped) checkPieces(ctx context.Context, epoch batch.Epoch) error {
	g.folding.Lock()
	defer g.folding.Unlock()
	if g.epoch != epoch {
		return nil
	}
	heads, err := g.heads(ctx)
	if err != nil {
		return err
	}
	for i, written := range g.cursors {
		if written != nil && heads[i].Fold != *written {
			return ErrDiverged
		}
	}
	return nil
}

// Trim asks the root first, which has the holds.
func (g *Grouped) Trim(ctx context.Context, epoch batch.Epoch, through batch.Commit) error {
	if err := g.Ledger.Trim(ctx, epoch, through); err != nil {
		return err
	}
	return g.each(func(_ int, group Group) error { return group.Trim(ctx, epoch, through) })
}

// Reset empties the groups, and then the root.
func (g *Grouped) Reset(ctx context.Context, epoch batch.Epoch, base batch.Commit, marks map[string]batch.Commit, keep ...TableID) error {
	raised := batch.Epoch{Count: epoch.Count + 1, Token: epoch.Token}
	err := g.each(func(_ int, group Group) error {
		if err := group.Reset(ctx, epoch, base, nil, keep...); err != nil {
			return err
		}
		return group.Alter(ctx, raised, nil, nil) // This clears its stamp, and makes the reset durable.
	})
	if err != nil {
		return err
	}
	return g.Ledger.Reset(ctx, epoch, base, marks, keep...)
}

// Get reads each key from its group.
func (g *Grouped) Get(ctx context.Context, table TableID, keys [][]byte) (values [][]byte, fold Cursor, _ error) {
	if !table.InGroups() || len(keys) == 0 {
		return g.Ledger.Get(ctx, table, keys)
	}
	wanted := make([][][]byte, len(g.Groups))
	places := make([][]int, len(g.Groups))
	for n, key := range keys {
		i := GroupOf(batch.ShardOf(key), len(g.Groups))
		wanted[i] = append(wanted[i], key)
		places[i] = append(places[i], n)
	}
	values = make([][]byte, len(keys))
	var cursors []Cursor
	for i, group := range g.Groups {
		if len(wanted[i]) == 0 {
			continue
		}
		found, cursor, err := group.Get(ctx, table, wanted[i])
		if err != nil {
			return nil, fold, err
		}
		for n, value := range found {
			values[places[i][n]] = value
		}
		cursors = append(cursors, cursor)
	}
	return values, Span(cursors...), nil
}

// Scan merges a page of each group, up to the first key that one of them has left out.
func (g *Grouped) Scan(ctx context.Context, table TableID, from []byte, limit int) (page Page, _ error) {
	if !table.InGroups() {
		return g.Ledger.Scan(ctx, table, from, limit)
	}
	// Keys are hashed to groups, so each has about an even share of any range.
	share := min(limit, limit/len(g.Groups)*5/4+8)
	pages := make([]Page, len(g.Groups))
	err := g.each(func(i int, group Group) (err error) {
		pages[i], err = group.Scan(ctx, table, from, share)
		return err
	})
	if err != nil {
		return page, err
	}
	var rows []batch.Pair[[]byte, []byte]
	var cursors []Cursor
	for _, p := range pages {
		if p.Next != nil && (page.Next == nil || bytes.Compare(p.Next, page.Next) < 0) {
			page.Next = p.Next
		}
		for key, value := range p.Rows.All() {
			rows = append(rows, batch.Pair[[]byte, []byte]{Key: key, Value: value})
		}
		cursors = append(cursors, p.Fold)
	}
	page.Fold = Span(cursors...)
	for n, i := range keymap.Order(len(rows), func(i int) []byte { return rows[i].Key }) {
		if page.Next != nil && bytes.Compare(rows[i].Key, page.Next) >= 0 {
			break
		}
		if n == limit {
			page.Next = slices.Clone(rows[i].Key)
			break
		}
		page.Rows.Put(rows[i].Key, rows[i].Value)
	}
	return page, nil
}
