package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/journal"
	"github.com/tine/tine/state"
)

// selectionFlags is the flags that name tables, sources and sinks.
type selectionFlags struct {
	Table  []string `help:"A table."  placeholder:"NAME"`
	Source []string `help:"A source." placeholder:"NAME"`
	Sink   []string `help:"A sink."   placeholder:"NAME"`
}

func (s selectionFlags) moves(to string) (moves []state.Move) {
	add := func(kind state.Kind, names []string) {
		for _, name := range names {
			moves = append(moves, state.Move{From: state.TableID{Kind: kind, Name: name}, To: to})
		}
	}
	add(state.Values, s.Table)
	add(state.Positions, s.Source)
	add(state.Output, s.Sink)
	return moves
}

type renameCommand struct {
	target
	selectionFlags
	To string `help:"The new name." placeholder:"NAME" required:""`
	output
}

func (c renameCommand) Run(ctx context.Context) error {
	moves := c.moves(c.To)
	if len(moves) != 1 {
		return usageError{errors.New("name one --table, --source or --sink")}
	}
	if err := batch.CheckName(string(moves[0].From.Kind), c.To); err != nil {
		return usageError{err}
	}
	return c.alter(ctx, c.output, moves, func(storedTopology) error { return nil })
}

type dropCommand struct {
	target
	selectionFlags
	confirmFlag
	output
}

var consequences = map[state.Kind]string{
	state.Values:    "all its rows are deleted",
	state.Positions: "a source of that name will read its input again from the start, and an inbox loses all its events",
	state.Output:    "output that it has yet to get is discarded",
}

func (c dropCommand) Run(ctx context.Context) error {
	moves := c.moves("")
	if len(moves) == 0 {
		return usageError{errors.New("name a --table, --source or --sink")}
	}
	return c.alter(ctx, c.output, moves, func(s storedTopology) error {
		var warnings []string
		for _, move := range moves {
			warnings = append(warnings, fmt.Sprintf("This drops %s of topology %s in %s: %s.",
				move.From, s.name, s.where, consequences[move.From.Kind]))
		}
		return c.ask(strings.Join(warnings, "\n") + s.stopWarning())
	})
}

func (t target) alter(ctx context.Context, o output, moves []state.Move, confirm func(storedTopology) error) error {
	err := t.change(ctx, undamaged(func(s storedTopology) (err error) {
		for _, move := range moves {
			err = errors.Join(err, s.catalog.Has(move.From))
		}
		if err != nil {
			return err
		}
		return confirm(s)
	}), func(store state.Store, topology string) error {
		return journal.Alter(ctx, store.Ledger(topology), rand.Uint64(), moves...)
	})
	if err != nil {
		return err
	}
	var done []moveResult
	var text strings.Builder
	for _, move := range moves {
		done = append(done, moveResult{move.From.Kind, move.From.Name, move.To})
		if move.To == "" {
			fmt.Fprintf(&text, "dropped %s\n", move.From)
		} else {
			fmt.Fprintf(&text, "renamed %s to %s\n", move.From, move.To)
		}
	}
	return show(o, done, text.String())
}

// moveResult is a rename, or with no To a drop.
type moveResult struct {
	Kind state.Kind `json:"kind"`
	Name string     `json:"name"`
	To   string     `json:"to,omitempty"`
}
