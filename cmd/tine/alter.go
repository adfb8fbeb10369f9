package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/state"
)

// selection is the flags that name tables, sources and sinks.
type selection struct {
	Table  []string `help:"A table."  placeholder:"NAME"`
	Source []string `help:"A source." placeholder:"NAME"`
	Sink   []string `help:"A sink."   placeholder:"NAME"`
}

func (s selection) moves(to string) (moves []state.Move) {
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
	selection
	To string `help:"The new name." placeholder:"NAME" required:""`
}

func (c renameCommand) Run(ctx context.Context) error {
	moves := c.moves(c.To)
	if len(moves) != 1 {
		return usageError{errors.New("name one --table, --source or --sink")}
	}
	if err := state.CheckName(string(moves[0].From.Kind), c.To); err != nil {
		return usageError{err}
	}
	return c.alter(ctx, moves, func(string) error { return nil })
}

type dropCommand struct {
	target
	selection
	Yes bool `help:"Do not ask first." short:"y"`
}

var consequences = map[state.Kind]string{
	state.Values:    "all its rows are deleted",
	state.Positions: "a source of that name will read its input again from the start",
	state.Output:    "output that it has yet to get is discarded",
}

func (c dropCommand) Run(ctx context.Context) error {
	moves := c.moves("")
	if len(moves) == 0 {
		return usageError{errors.New("name a --table, --source or --sink")}
	}
	return c.alter(ctx, moves, func(topology string) error {
		if c.Yes {
			return nil
		}
		for _, move := range moves {
			fmt.Fprintf(os.Stderr, "This drops %s of topology %s: %s.\n", move.From, topology, consequences[move.From.Kind])
		}
		if !term.IsTerminal(int(os.Stdin.Fd())) {
			return usageError{errors.New("add --yes to go ahead")}
		}
		fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return errors.New("nothing was dropped")
		}
		return nil
	})
}

// alter looks before it opens the store for writing, so that a mistake changes nothing.
func (t target) alter(ctx context.Context, moves []state.Move, confirm func(topology string) error) error {
	var location, topology string
	err := t.read(ctx, func(at string, s stored) (err error) {
		location, topology = at, s.name
		for _, move := range moves {
			err = errors.Join(err, s.catalog.Has(move.From))
			if s.catalog.Has(state.TableID{Kind: move.From.Kind, Name: move.To}) == nil {
				err = errors.Join(err, fmt.Errorf("there is a %s %q already: drop that first", move.From.Kind, move.To))
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := confirm(topology); err != nil {
		return err
	}
	store, err := stores.Open(location, false)
	if err != nil {
		return err
	}
	if err := errors.Join(state.Alter(ctx, store.Ledger(topology), rand.Uint64(), moves...), store.Close()); err != nil {
		return err
	}
	for _, move := range moves {
		if move.To == "" {
			fmt.Printf("dropped %s\n", move.From)
		} else {
			fmt.Printf("renamed %s to %s\n", move.From, move.To)
		}
	}
	return nil
}
