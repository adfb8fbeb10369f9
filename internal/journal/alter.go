package journal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

// afterMove returns the catalog as a move leaves it.
func afterMove(c state.Catalog, move state.Move) (state.Catalog, error) {
	if err := c.Has(move.From); err != nil {
		return c, err
	}
	if whole, _, isPart := strings.Cut(move.From.Name, state.PartMark); isPart {
		return c, batch.Errorf(batch.ErrInvalid, "%s is a part of table %q, and is renamed or dropped with that", move.From, whole)
	}
	if err := batch.CheckName(string(move.From.Kind), move.To); move.To != "" && err != nil {
		return c, err
	}
	if c.Has(state.TableID{Kind: move.From.Kind, Name: move.To}) == nil {
		return c, batch.Errorf(batch.ErrInvalid, "there is a %s %q already: drop that first", move.From.Kind, move.To)
	}
	switch move.From.Kind {
	case state.Values:
		for _, m := range append(partMoves(c, move), move) {
			c.RenameTable(m.From.Name, m.To)
		}
	case state.Output:
		state.Rename(c.Sinks, move.From.Name, move.To)
	default:
		state.Rename(c.Inboxes, move.From.Name, move.To)
		if c.Seen != nil {
			state.Rename(c.Seen.Sources, move.From.Name, move.To)
		}
		c.Sources = slices.DeleteFunc(c.Sources, func(name string) bool { return name == move.From.Name })
		if move.To != "" {
			c.Sources = append(c.Sources, move.To)
		}
	}
	return c, nil
}

// partMoves returns the moves by which a table's parts follow it.
func partMoves(c state.Catalog, move state.Move) (moves []state.Move) {
	if move.From.Kind != state.Values {
		return nil
	}
	for _, part := range c.Parts(move.From.Name) {
		m := state.Move{From: state.TableID{Kind: state.Values, Name: part}}
		if move.To != "" {
			m.To = move.To + strings.TrimPrefix(part, move.From.Name)
		}
		moves = append(moves, m)
	}
	return moves
}

// catalogAfter also returns the moves with those that go along with them.
func catalogAfter(head state.Head, moves []state.Move) (_ state.Catalog, all []state.Move, _ error) {
	catalog, err := state.ReadCatalog(head)
	for i := 0; i < len(moves) && err == nil; i++ {
		for _, move := range append([]state.Move{moves[i]}, partMoves(catalog, moves[i])...) {
			all = append(all, move)
			for _, kind := range companions[move.From.Kind] {
				all = append(all, state.Move{From: state.TableID{Kind: kind, Name: move.From.Name}, To: move.To})
			}
		}
		catalog, err = afterMove(catalog, moves[i])
	}
	return catalog, all, cmp.Or(err, catalog.CheckInputs())
}

// companions lists the kinds of table that move together with a table or a source of the same name.
var companions = map[state.Kind][]state.Kind{
	state.Values:    {state.Timers, state.Clock, state.Pages},
	state.Positions: {state.Events, state.IDs},
}

// Alter renames or drops tables, sources and sinks, all or none. It takes over the
// ledger with the given token, so a topology that is running on it stops.
//
// Journal entries refer to tables by name, so the journal is emptied first. That is refused while it holds output
// for a sink that is not being dropped. The output of a sink that is being dropped may be gone even if Alter
// fails.
func Alter(ctx context.Context, ledger state.Ledger, token uint64, moves ...state.Move) error {
	// Check before fencing, so that a wrong name does not stop a running topology.
	head, err := ledger.Head(ctx)
	if err != nil {
		return err
	}
	if _, _, err := catalogAfter(head, moves); err != nil {
		return err
	}
	// The folds of a running topology may spoil this read, and an erasure may begin after it. So it is made twice.
	if err := checkErasures(ctx, ledger, head, moves); err != nil && !errors.Is(err, batch.ErrTransient) {
		return err
	}
	if head, err = ledger.Fence(ctx, token); err != nil {
		return err
	}
	if err := checkErasures(ctx, ledger, head, moves); err != nil {
		return err
	}
	catalog, moves, err := catalogAfter(head, moves)
	if err != nil {
		return err
	}
	j, _, err := Recover(ctx, ledger, head)
	if err != nil {
		return err
	}
	for _, sink := range slices.Sorted(maps.Keys(j.owed)) {
		if !slices.Contains(moves, state.Move{From: state.TableID{Kind: state.Output, Name: sink}}) {
			return batch.Errorf(batch.ErrInvalid, "sink %[1]q has yet to get some output: "+
				"run the program until it has, or discard that output by adding `--sink %[1]s` to a `tine state drop`", sink)
		}
		delete(j.owed, sink)
	}
	if err := j.FoldAndTrim(ctx, state.Pace{}); err != nil {
		return err
	}
	if j.Backlog().Bytes > 0 {
		return state.ErrHeld
	}
	if head, err = state.Refence(ctx, ledger, j.Head()); err != nil {
		return err
	}
	return ledger.Alter(ctx, head.Epoch, catalog.Encode(), moves)
}

// checkErasures refuses to rename a table while an erasure is unfinished, since that finds its tables by name.
func checkErasures(ctx context.Context, ledger state.Ledger, head state.Head, moves []state.Move) error {
	if !slices.ContainsFunc(moves, func(m state.Move) bool { return m.From.Kind == state.Values && m.To != "" }) {
		return nil
	}
	positions, err := state.ReadPositions(ctx, ledger, head, state.MaintenanceSource)
	for partition := range positions {
		if _, table, unfinished := strings.Cut(partition, "/"); unfinished {
			return batch.Errorf(batch.ErrInvalid, "an erasure of keys of table %q has yet to finish: first run the program", table)
		}
	}
	return err
}

// AcceptMark lets a sink go on from a mark that is not of the ledger's history, as
// after a restore. The sink then gets all output that follows what the ledger last
// gave it, whatever it holds already. A topology that is running on the ledger stops.
func AcceptMark(ctx context.Context, ledger state.Ledger, token uint64, sink string, mark batch.Commit) error {
	accept := func(head state.Head, err error) (state.Head, error) {
		catalog, unreadable := state.ReadCatalog(head)
		if err := cmp.Or(err, unreadable, catalog.Has(state.TableID{Kind: state.Output, Name: sink})); err != nil {
			return head, err
		}
		schema := catalog.Sinks[sink]
		schema.Accepted = &state.Accepted{Mark: mark, For: head.Marks[sink]}
		catalog.Sinks[sink] = schema
		head.Catalog = catalog.Encode()
		return head, nil
	}
	if _, err := accept(ledger.Head(ctx)); err != nil {
		return err
	}
	head, err := accept(ledger.Fence(ctx, token))
	if err != nil {
		return err
	}
	return ledger.Alter(ctx, head.Epoch, head.Catalog, nil)
}

// Pause stores whether a topology is paused, for one that is not running. It takes
// over the ledger with the given token.
func Pause(ctx context.Context, ledger state.Ledger, token uint64, paused bool) error {
	head, err := ledger.Fence(ctx, token)
	if err != nil {
		return err
	}
	return storePause(ctx, ledger, head, paused)
}

func storePause(ctx context.Context, ledger state.Ledger, head state.Head, paused bool) error {
	catalog, err := state.ReadCatalog(head)
	if err != nil {
		return err
	}
	catalog.Paused = paused
	catalog.Seen = catalog.Seen.At(head)
	return ledger.Alter(ctx, head.Epoch, catalog.Encode(), nil)
}
