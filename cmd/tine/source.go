package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/state"
)

type sourceCommands struct {
	List sourceListCommand `cmd:"" help:"List the partitions of each source, and how far they are counted."`
	Seek seekCommand       `cmd:"" help:"Skip input on purpose: lost lines, an edited file, a line over the limit. It never moves back."`
}

type sourceListCommand struct{ target }

func (c sourceListCommand) Run(ctx context.Context) error {
	return c.read(ctx, func(_ string, s stored) error {
		for _, source := range s.catalog.Names(state.Positions) {
			positions, err := state.ReadPositions(ctx, s.ledger, s.head, source)
			if err == nil {
				err = printSource(ctx, source, positions)
			}
			if err != nil {
				return fmt.Errorf("source %s: %w", source, err)
			}
		}
		return nil
	})
}

func printSource(ctx context.Context, source string, positions map[string][]byte) error {
	files, err := file.Partitions(ctx, positions)
	switch {
	case errors.Is(err, batch.ErrMismatch):
		fmt.Printf("source %s: its positions are not those of files\n", source)
		for _, partition := range slices.Sorted(maps.Keys(positions)) {
			fmt.Printf("  partition %q\n", partition)
		}
	case err != nil:
		return err
	case len(files) == 0:
		fmt.Printf("source %s: no positions yet\n", source)
	default:
		fmt.Printf("source %s\n", source)
		for _, f := range files {
			fmt.Printf("  %s: %s, counted up to line %d\n", f.Path, f.Status, f.Lines)
		}
	}
	return nil
}

type seekCommand struct {
	target
	Source    string `help:"The source." placeholder:"NAME" required:""`
	Partition string `help:"The file to move in." placeholder:"FILE"`
	To        string `help:"The line to go on at, counted from 1, or end." placeholder:"LINE|end"`
	Lost      bool   `help:"Give up the unread lines of all files that are gone, in place of --partition and --to."`
}

// line checks the flags, and returns the line that --to means.
func (c seekCommand) line() (int64, error) {
	switch {
	case c.Lost != (c.Partition == ""), c.Lost != (c.To == ""):
		return 0, usageError{errors.New("give either --partition and --to, or --lost")}
	case c.Lost, c.To == "end":
		return file.End, nil
	}
	line, err := strconv.ParseInt(c.To, 10, 64)
	if err != nil || line < 1 {
		return 0, usageError{fmt.Errorf("--to takes a line number from 1 on, or end, and not %q", c.To)}
	}
	return line, nil
}

func (c seekCommand) Run(ctx context.Context) error {
	line, err := c.line()
	if err != nil {
		return err
	}
	var skips []file.Skip
	seek := func(positions map[string][]byte) (changed map[string][]byte, err error) {
		if c.Lost {
			changed, skips, err = file.GiveUpLost(ctx, positions)
		} else {
			changed, skips, err = file.Seek(ctx, positions, c.Partition, line)
		}
		return changed, err
	}
	err = c.change(ctx, func(s stored) error {
		return s.catalog.Has(state.TableID{Kind: state.Positions, Name: c.Source})
	}, func(store state.Store, topology string) error {
		if err := state.Reposition(ctx, store.Ledger(topology), rand.Uint64(), c.Source, seek); err != nil {
			return fmt.Errorf("source %s: %w", c.Source, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(skips) == 0 {
		fmt.Println("nothing to skip")
	}
	for _, skip := range skips {
		fmt.Println(skip)
	}
	return nil
}
